"""Between the files and lines of the debug information, and those that the user sees."""
