"""A fitted model in other libraries: scikit-learn's own estimators, and ONNX graphs."""
