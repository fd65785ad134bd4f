"""What a solver may ask of the training data: sums over its rows."""
