"""Choosing a penalty: paths, cross-validation, and their plots."""
