"""What the second builds of Triton's and Numba's kernels share."""
