"""DAP's wire format: a Content-Length header, a blank line, then JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from dap_cuda.errors import UserError

MAX_HEADER_BYTES = 4096
MAX_MESSAGE_BYTES = 64 << 20
MAX_NESTING = 64
TOO_DEEP = f"A message nests over {MAX_NESTING} levels deep."

_LENGTH = re.compile(rb"^content-length:[ \t]*(\d{1,18})[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)
_HTTP_REQUEST = re.compile(rb"\s*[A-Za-z]+ +\S+ +HTTP/")

_HEADER_ROOM = 64
_ENCODER = msgspec.json.Encoder()

Message = dict[str, Any]


class FramingError(UserError):
    """The stream is not DAP, and the start of the next message cannot be found."""


def encode(message: Message) -> bytearray:
    """A body may be tens of megabytes, so its header is put before it without a copy."""
    data = bytearray(_HEADER_ROOM)
    try:
        _ENCODER.encode_into(message, data, _HEADER_ROOM)
    except UnicodeError:
        # The standard library is slower, but takes the lone surrogates of non-UTF-8 file names.
        text = json.dumps(msgspec.to_builtins(message), separators=(",", ":"))
        data = bytearray(_HEADER_ROOM) + text.encode()
    header = b"Content-Length: %d\r\n\r\n" % (len(data) - _HEADER_ROOM)
    del data[: _HEADER_ROOM - len(header)]
    data[: len(header)] = header
    return data


def decode(body: bytes | bytearray) -> Message:
    try:
        try:
            message = msgspec.json.decode(body)
        except ValueError:
            message = json.loads(body)
    except RecursionError:
        raise UserError(TOO_DEEP) from None
    except ValueError as error:
        raise UserError(f"A message is not valid JSON: {error}") from None
    if not isinstance(message, dict):
        raise UserError("A message is not a JSON object.")
    return message


def is_too_deep(message: Message) -> bool:
    level: list[Any] = [message]
    for _ in range(MAX_NESTING):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in inner for each in values if isinstance(each, dict | list)]
        if not level:
            return False
    return True


class Deframer:
    """Cuts a byte stream into message bodies."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._body_length: int | None = None

    def feed(self, data: bytes) -> Iterator[bytearray]:
        self._buffer += data
        while True:
            if self._body_length is None:
                self._body_length = self._take_header()
            if self._body_length is None or len(self._buffer) < self._body_length:
                return
            if len(self._buffer) == self._body_length:
                body, self._buffer = self._buffer, bytearray()
            else:
                body = self._buffer[: self._body_length]
                del self._buffer[: self._body_length]
            self._body_length = None
            yield body

    def _take_header(self) -> int | None:
        end = self._buffer.find(b"\r\n\r\n", 0, MAX_HEADER_BYTES)
        if end < 0:
            if len(self._buffer) >= MAX_HEADER_BYTES:
                raise FramingError(f"No DAP header ends within {MAX_HEADER_BYTES} bytes.")
            return None
        header = bytes(self._buffer[:end])
        match = _LENGTH.search(header)
        # A web page can send a request of its choosing to a local port, with such a header.
        if not match or _HTTP_REQUEST.match(header):
            raise FramingError("A DAP header has no valid Content-Length.")
        length = int(match[1])
        if length > MAX_MESSAGE_BYTES:
            raise FramingError(f"A message of {length} bytes is over the limit of 64 MiB.")
        del self._buffer[: end + 4]
        return length
