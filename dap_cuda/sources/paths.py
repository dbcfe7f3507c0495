"""File names as text."""

from pathlib import PurePath


def rebase(path: str, old: str, new: str) -> str | None:
    """Where a path is once the folder `old` has moved to `new`, or None if it is not in it."""
    pure = PurePath(path)
    return str(new / pure.relative_to(old)) if path and pure.is_relative_to(old) else None


def is_other_language(file: str) -> bool:
    """Than C, C++ or CUDA."""
    return file.lower().endswith((".py", ".rs", ".f", ".f90", ".cuf"))
