"""What GPU threads wait at. cuda-gdb does not say, so it is read from the code at their PCs."""
