"""The estimators: scikit-learn's conventions around the solvers, and no numerics."""
