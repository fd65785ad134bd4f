"""The compiled kernels. `fastreg` exports their public functions."""
