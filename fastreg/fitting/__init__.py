"""What the estimators ask of the solvers: single fits, paths, grids and held-out losses."""
