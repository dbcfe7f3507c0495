"""One launch in a folder: its format, and what goes into it and comes out of it."""
