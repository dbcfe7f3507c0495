"""What `record:` logpoints have recorded. These modules need NumPy, so import them on demand."""
