"""GDB/MI records and quoting. No I/O."""
