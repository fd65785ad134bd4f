# Only Cython calls this extension: see _passes.pxd.
