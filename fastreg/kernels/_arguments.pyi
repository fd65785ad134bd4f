# Only Cython calls this extension: see _arguments.pxd.
