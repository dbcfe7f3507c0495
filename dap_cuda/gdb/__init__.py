"""The cuda-gdb process and typed MI commands, with its quirks."""
