"""A program behind a cuda-gdbserver."""
