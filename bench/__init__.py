"""Benchmarks, run from the checkout.

pytest bench --benchmark-json=FILE    Python loops, NumPy and the kernels
python -m bench.report FILE           that file as Markdown with a plot
python -m bench.kernels               the kernels against their peers and the machine's limits
python -m bench.sweep                 the share of those limits over many shapes, to spot cliffs
python -m bench.fits                  the estimators against their peers, to equal accuracy
"""
