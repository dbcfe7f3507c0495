"""Runs a GPU test against what the adapter met when that test last ran on a GPU."""
