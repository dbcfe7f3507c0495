"""Values that expressions in Python are about: Triton's blocks, and a frozen program's tensors."""
