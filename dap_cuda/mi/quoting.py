"""C strings, as MI writes and reads them."""

import re

from dap_cuda.errors import UserError

_NEEDS_ESCAPE = re.compile(r'[\x00-\x1f\x7f"\\]')
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)", re.DOTALL)
_NAMED = dict(zip(b"abefnrtv", b"\a\b\x1b\f\n\r\t\v", strict=True))


def quote(text: str) -> str:
    """Makes `text` one MI argument, whatever it holds."""
    if "\0" in text:
        raise UserError("Text for cuda-gdb cannot hold a NUL character.")
    return '"' + _NEEDS_ESCAPE.sub(lambda match: f"\\{ord(match[0]):03o}", text) + '"'


def unescape(body: str) -> str:
    """Decodes the inside of a C string. Bytes that are not UTF-8 survive as surrogates."""
    if "\\" not in body:
        return body
    raw = _ESCAPE.sub(_escaped_byte, body.encode("utf-8", "surrogateescape"))
    return raw.decode("utf-8", "surrogateescape")


def _escaped_byte(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 8) if len(code) == 3 else _NAMED.get(code[0], code[0])])


def on_console(command: str) -> str:
    return f"-interpreter-exec console {quote(command)}"
