"""Which user is at the other end of a local connection."""

import socket
import struct
import sys

_CREDENTIALS = struct.Struct("iII")
_ESTABLISHED = "01"
_MAPPED_PREFIX = bytes(10) + b"\xff\xff"


def user_of(link: socket.socket) -> int | None:
    if link.family == socket.AF_UNIX:
        packed = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        return int(_CREDENTIALS.unpack(packed)[1])
    try:
        theirs, ours = link.getpeername(), link.getsockname()
    except OSError:
        return None
    addresses = [socket.inet_pton(link.family, each[0]) for each in (theirs, ours)]
    tables = [("tcp6", b"")]
    if link.family == socket.AF_INET:
        # An IPv6 socket can reach an IPv4 one.
        tables = [("tcp", b""), ("tcp6", _MAPPED_PREFIX)]
    for table, prefix in tables:
        ends = [_entry(prefix + addresses[0], theirs[1]), _entry(prefix + addresses[1], ours[1])]
        for row in _rows(table):
            # A socket that has been closed is listed as root's.
            if row[1:4] == [*ends, _ESTABLISHED] and row[9] != "0":
                return int(row[7])
    return None


def _entry(address: bytes, port: int) -> str:
    words = (
        int.from_bytes(address[at : at + 4], sys.byteorder) for at in range(0, len(address), 4)
    )
    return f"{''.join(f'{word:08X}' for word in words)}:{port:04X}"


def _rows(table: str) -> list[list[str]]:
    try:
        with open(f"/proc/self/net/{table}") as file:
            return [line.split() for line in file]
    except OSError:
        return []
