"""Capturing kernels that are compiled at run time."""
