"""A Debug Adapter Protocol server for CUDA."""

__version__ = "0.1.0"
