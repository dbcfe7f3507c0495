"""What is done at a launch: another build, kept inputs, records, watched writes, captures."""
