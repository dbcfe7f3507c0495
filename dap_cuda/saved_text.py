"""Reads a text file in any of the ways that editors save one."""

from pathlib import Path

from dap_cuda.errors import UserError


def read_saved_text(path: Path, what: str) -> str:
    try:
        data = path.read_bytes()
        is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return data.decode("utf-16") if is_utf16 else data.decode("utf-8-sig", "surrogateescape")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {what} {path}: {reason}.") from None
