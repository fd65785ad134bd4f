"""Least squares and ridge without iteration."""
