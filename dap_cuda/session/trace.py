"""The log of DAP and MI traffic that "logFile" asks for."""

import os
import time
from typing import TextIO

from dap_cuda.errors import UserError

_EARLY_LINES = 200


class Trace:
    def __init__(self) -> None:
        self._file: TextIO | None = None
        self._started = time.monotonic()
        # The request that names the file comes after others.
        self._early: list[str] | None = []

    def configure(self, path: str) -> None:
        early, self._early = self._early or [], None
        self.close()
        if not path:
            return
        try:
            # The log holds the program's environment and data, so only its owner may read it.
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise UserError(f'Cannot write "logFile" {path}: {error.strerror}.') from None
        self._file = os.fdopen(descriptor, "w", 1, "utf-8", "backslashreplace")
        self._file.writelines(early)

    def descriptor(self) -> int | None:
        return self._file.fileno() if self._file else None

    def write(self, channel: str, text: str) -> None:
        if self._file is None and self._early is None:
            return
        line = f"{time.monotonic() - self._started:9.3f} {channel} {text}\n"
        if self._file:
            try:
                self._file.write(line)
            except OSError:  # A full disk should not end the debugging.
                self._file = None
        elif self._early is not None and len(self._early) < _EARLY_LINES:
            self._early.append(line)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
