# Only Cython calls this extension: see _csc.pxd.
