"""Firth's penalised likelihood, which is not convex and so has a loop of its own."""
