"""A credit scorecard from a raw data frame: one-hot encoding, sign constraints, a lasso chosen by
cross-validation, and a table of standard errors. It needs pandas.
"""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastreg

# A lender must be able to explain the card, so these signs hold whatever the data says.
NEVER_LOWERS_RISK = {"utilisation": 0, "late_payments": 0, "inquiries": 0}
NEVER_RAISES_RISK = {"income": 0}
POINTS_TO_DOUBLE_THE_ODDS = 20


def make_loans(n: int = 30_000) -> tuple[pd.DataFrame, pd.Series]:
    """Text, counts, money and gaps. Age and purpose are noise, and inquiries mislead."""
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "home": rng.choice(["mortgage", "own", "rent"], n),
            "purpose": rng.choice(["car", "debt", "holiday", "repairs"], n),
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

    encode = make_column_transformer(
        (OneHotEncoder(drop="first", sparse_output=False), ["home", "purpose"]),
        remainder=SimpleImputer(strategy="median"),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")  # so that the bounds can find their columns by name
    lasso = fastreg.LogisticRegressionCV(
        l1_ratios=1,
        rule="1se",
        standardize=True,  # no scaler: coefficients and bounds stay in dollars and counts
        lower_bounds=NEVER_LOWERS_RISK,
        upper_bounds=NEVER_RAISES_RISK,
    )
    make_pipeline(encode, lasso).fit(X, y)
    kept = lasso.feature_names_in_[lasso.coef_[0] != 0]
    print(f"C = {lasso.C_:.3g} keeps", ", ".join(kept))

    # Standard errors need a fit without a penalty. They do not allow for the choice of columns.
    keep = make_column_transformer(("passthrough", kept), verbose_feature_names_out=False)
    card = make_pipeline(encode, keep, fastreg.LogisticRegression(C=np.inf)).fit(X, y)
    print(f"held-out AUC {roc_auc_score(y_test, card.decision_function(X_test)):.3f}\n")
    print(fastreg.summary(card, X, y))

    print("\nPoints for each unit")
    for name, coef in zip(kept, card[-1].coef_[0], strict=True):
        print(f"{name:15}{-coef * POINTS_TO_DOUBLE_THE_ODDS / np.log(2):10.3g}")


if __name__ == "__main__":
    main()
