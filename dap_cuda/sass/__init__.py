"""Reasoning about GPU machine code. No I/O."""
