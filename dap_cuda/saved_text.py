"""Reads a text file in any of the ways that editors save one."""

import json
from pathlib import Path

from dap_cuda.errors import UserError


def read_saved_text(path: Path, what: str) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {what} {path}: {reason}.") from None
