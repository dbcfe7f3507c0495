"""Triton's kernels stay as they are. A launch of one that has a breakpoint runs a probed build."""
