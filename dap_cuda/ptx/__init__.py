"""PTX text: reading it, and adding code to it. No I/O."""
