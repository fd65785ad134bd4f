"""The solver for L1 penalties and bounds."""
