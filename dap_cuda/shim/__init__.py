"""Machine code that the adapter puts between a program and the CUDA driver. See shim.c."""
