"""`run`, `attach` and `core`: clients of the adapter that report each stop."""
