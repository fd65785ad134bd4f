"""A credit scorecard from a raw data frame: factors, sign constraints, a lasso chosen by
cross-validation, and a table of standard errors. It needs pandas.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import fastreg

# A lender must be able to explain the card, so these signs hold whatever the data says.
NEVER_LOWERS_RISK = {"utilisation": 0, "late_payments": 0, "inquiries": 0}
NEVER_RAISES_RISK = {"income": 0}
POINTS_TO_DOUBLE_THE_ODDS = 20


def make_loans(n: int = 30_000) -> tuple[pd.DataFrame, pd.Series]:
    """Categories, counts, money and gaps. Age and purpose are noise, and inquiries mislead."""
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "home": pd.Categorical(rng.choice(["mortgage", "own", "rent"], n)),
            "purpose": pd.Categorical(rng.choice(["car", "debt", "holiday", "repairs"], n)),
            "income": rng.lognormal(10.5, 0.5, n).round(),
            "age": rng.integers(18, 80, n),
            "utilisation": rng.beta(2, 4, n),
            "late_payments": rng.poisson(0.4, n),
            "inquiries": rng.poisson(1.0, n),
        }
    )
    risk = loans.eval(
        "-2 - 2e-5 * income + 2 * utilisation + 0.6 * late_payments - 0.2 * inquiries"
    )
    defaulted = risk + 0.5 * (loans["home"] == "rent") > rng.logistic(size=n)
    loans.loc[rng.random(n) < 0.05, "income"] = np.nan
    return loans, defaulted


def main() -> None:
    loans, defaulted = make_loans()
    X, X_test, y, y_test = train_test_split(loans, defaulted, stratify=defaulted, random_state=0)
    typical = {"income": X["income"].median()}
    X, X_test = X.fillna(typical), X_test.fillna(typical)

    lasso = fastreg.LogisticRegressionCV(
        l1_ratios=1,
        rule="1se",
        standardize=True,  # no scaler: coefficients and bounds stay in dollars and counts
        lower_bounds=NEVER_LOWERS_RISK,
        upper_bounds=NEVER_RAISES_RISK,
    ).fit(X, y)
    in_use = lasso.coef_names_[lasso.coef_[0] != 0]
    print(f"C = {lasso.C_:.3g} keeps", ", ".join(in_use))

    # Standard errors need a fit without a penalty. They do not allow for the choice of columns.
    kept = list(dict.fromkeys(name.partition("[")[0] for name in in_use))
    card = fastreg.LogisticRegression(C=np.inf).fit(X[kept], y)
    print(f"held-out AUC {roc_auc_score(y_test, card.decision_function(X_test[kept])):.3f}\n")
    print(fastreg.summary(card, X[kept], y))

    print("\nPoints for each level or unit")
    for name, coef in zip(card.coef_names_, card.coef_[0], strict=True):
        print(f"{name:15}{-coef * POINTS_TO_DOUBLE_THE_ODDS / np.log(2):10.3g}")


if __name__ == "__main__":
    main()
