"""The Python half of a debug session, and the crossings between it and cuda-gdb's."""
