"""The estimators against their peers, timed to an accuracy: `python -m bench.fits`."""
