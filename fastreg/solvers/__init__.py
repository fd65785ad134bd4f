"""Functions from samples and settings to a fit. They see X only through `fastreg.data`."""
