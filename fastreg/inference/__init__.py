"""Standard errors, tests and the summary table of an unpenalised fit."""
