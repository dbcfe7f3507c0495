"""The layouts of `shim/following.h`, which says what each field is."""

from ctypes import Structure, c_ubyte, c_uint32, c_uint64
from enum import IntEnum, IntFlag
from typing import Any

MOST_PARAMETERS = MOST_BUFFERS = 1024
PARAMETER_BYTES = 32768
MOST_WATCHES = 4
COMPARED_BYTES = 32
MOST_RUNNING = 32
TEXT_BYTES = 4 << 20
NEVER = 2**64 - 1


class Reach(IntEnum):
    NONE = 0
    # At run time.
    COMPILED = 1
    PREBUILT = 2
    # An installed library's.
    FOREIGN = 3


class Order(IntFlag):
    NONE = 0
    # The host waits for the stream before the launch and after it.
    HOLD = 1
    KEEP = 2
    RECORD = 4
    ASK_READY = 16
    ASK_ENDED = 32


class Kind(IntEnum):
    BEFORE = 1
    READY = 2
    ENDED = 3
    GRAPH = 4
    NOT_SWAPPED = 5
    CHANGED = 6
    NOT_RECORDED = 7
    STILL_RUNNING = 8
    GRAPH_RECORDS = 9


class Refusal(IntEnum):
    NONE = 0
    NOT_ASKED = 1
    BUSY = 2
    TOO_LARGE = 3
    TOO_MANY = 4
    ON_HOST = 5
    UNREADABLE = 6


def _words(names: str) -> list[tuple[str, Any]]:
    return [(each, c_uint64) for each in names.split()]


class Module(Structure):
    _fields_ = _words("origin image size reach build variables loaded_build loaded context")


class Name(Structure):
    """Its text follows."""

    _fields_ = _words("next launches")


class Handle(Structure):
    _fields_ = _words(
        "next value module name ask_at orders time_outs is_kernel parameters untold variable "
        "next_in_graph"
    )


class Config(Structure):
    _fields_ = (
        ("shape", c_uint32 * 7),
        *_words("stream attributes"),
        ("attribute_count", c_uint32),
    )


class Buffer(Structure):
    _fields_ = _words("start end limit copy variable")


class Launch(Structure):
    _fields_ = (
        *_words(
            "kernel number orders is_cooperative is_swapped refusal refused_at has_ended again"
        ),
        ("config", Config),
        *_words("parameter_count parameter_bytes buffer_count"),
        ("layout", c_uint32 * 2 * MOST_PARAMETERS),
        ("parameters", c_ubyte * PARAMETER_BYTES),
        ("buffers", Buffer * MOST_BUFFERS),
    )


class Watch(Structure):
    _fields_ = (
        *_words("name parameter start size is_read"),
        ("old", c_ubyte * COMPARED_BYTES),
        ("new", c_ubyte * COMPARED_BYTES),
    )


class Question(Structure):
    _fields_ = _words("kind subject detail device")


class Running(Structure):
    _fields_ = _words("kernel number")
