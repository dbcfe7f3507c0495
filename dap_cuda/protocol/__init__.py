"""DAP and CUDA message types, and framing. No I/O."""
