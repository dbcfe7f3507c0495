"""Answers `initialize` before the handlers are imported, which takes most of the start-up."""

import contextlib
import json
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.protocol.base import convert
from dap_cuda.protocol.dap import InitializeArguments
from dap_cuda.protocol.framing import Deframer, decode, is_too_deep
from dap_cuda.server.writer import Writer

# Generated from the handlers' decorators.
CAPABILITIES = Path(__file__).with_name("capabilities.json")


def greet(writer: Writer, data: bytes) -> None:
    """Anything but a whole and valid request at the start of `data` is left to the usual path."""
    with contextlib.suppress(UserError):
        request = decode(next(Deframer().feed(data), b""))
        is_request = request.get("type") == "request" and type(request.get("seq")) is int
        if is_request and request.get("command") == "initialize" and not is_too_deep(request):
            convert(request.get("arguments"), InitializeArguments, "arguments")
            writer.respond_early(request, json.loads(CAPABILITIES.read_bytes()))
