"""What the estimators ask of the solvers: single fits, paths, grids, folds and held-out losses."""
