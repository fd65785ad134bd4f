"""The kernels against their peers and the machine's limits: `python -m bench.kernels`."""
