"""The folder that the ranks of a watched job write to, and what they add up to."""
