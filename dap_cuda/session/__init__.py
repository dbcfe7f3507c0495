"""Wiring: one debug session, and the parts of one run."""
