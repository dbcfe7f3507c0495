"""Run state, breakpoints, threads, frames and variables."""
