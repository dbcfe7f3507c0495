"""How a debuggee starts and ends."""
