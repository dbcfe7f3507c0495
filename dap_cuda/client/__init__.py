"""A DAP client, for the commands that drive the adapter themselves."""
