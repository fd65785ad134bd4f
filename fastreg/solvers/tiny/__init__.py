"""The smallest L2 problems, for which Python would outweigh the passes."""
