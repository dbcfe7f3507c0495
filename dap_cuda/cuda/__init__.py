"""GPU threads: coordinates, focus, the thread window and faults."""
