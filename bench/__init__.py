"""Benchmarks, run from the checkout.

pytest bench --benchmark-json=FILE    Python loops, NumPy and the kernels
python -m bench.report FILE           that file as Markdown with a plot
python -m bench.kernels               the kernels against their peers and the machine's limits
python -m bench.sweep                 the share of those limits over many shapes, to spot cliffs
python -m bench.fits                  the estimators against their peers, to equal accuracy
python -m bench.fits.on_dask          a fit on Dask against dask-glm
python -m bench.forms                 every call on every form of input, to find slow paths

`kernels/` and `fits/` are laid out alike: a `race` runs the `cases`, with each of the `contenders`
in a worker process whose side is `entrant`; its `results` are judged by `targets` in a `report`.
They share `contenders`, `worker`, `timing`, `environment`, `verdicts` and `harness`.
"""
