"""What a stopped program holds: threads, stacks, code and values."""
