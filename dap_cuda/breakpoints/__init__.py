"""The user's breakpoints, and where they belong in the program."""
