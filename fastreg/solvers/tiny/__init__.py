"""Compiled solvers for the smallest problems, in which Python would outweigh the passes."""
