"""debugpy in the program, and how steps and stops pass between it and cuda-gdb."""
