"""Takes the arrays to the GPU, and tells what the launch has made of them."""

from __future__ import annotations

import ctypes
import itertools
import os
from ctypes import byref, c_uint64
from typing import Any

from .calls import CannotReplay, DriverError, call
from .loading import Module

_WORDS: dict[int, Any] = {1: "B", 2: "H", 4: "I", 8: "Q"}
_PIECE = 1 << 16
_LONGEST_NAME = 200


class Array:
    def __init__(self, file: str, fields: dict[str, Any]) -> None:
        self.file = file
        self.name: str = fields["name"]
        self.result_name = f"{self.name[-_LONGEST_NAME:]}.npy"
        self.dtype: str = fields["dtype"]
        self.item_size = int(self.dtype[1])
        self.captured_at: int = fields["address"]
        self.address = self.captured_at
        self.size: int = fields["bytes"]
        self.room: int = self.size + fields["padding"]
        self.holds_addresses: bool = fields["holdsAddresses"]
        self.is_variable: bool = fields["isVariable"]
        self.is_initial: bool = fields["isInitial"]
        self._before = b""

    def find_in(self, module: Module) -> bool:
        """For a variable, which an edit may have removed or defined anew."""
        address, size = c_uint64(), c_uint64()
        try:
            name = module.symbol(self.name)
            call("cuModuleGetGlobal_v2", byref(address), byref(size), module.handle, name)
        except DriverError:
            return False
        if size.value != self.size and not self.is_initial:
            raise CannotReplay(f"The variable {self.name} has another size than at the capture.")
        self.address, self.size = address.value, size.value
        return True

    def upload(self) -> None:
        if self.is_initial:
            self._before = self.download()
            return
        with open(self.file, "rb") as file:
            self._before = file.read(self.size).ljust(self.size, b"\0")
        call("cuMemcpyHtoD_v2", self.address, self._before, self.size)

    def download(self) -> bytes:
        call(
            "cuMemcpyDtoH_v2",
            data := ctypes.create_string_buffer(self.size),
            self.address,
            self.size,
        )
        return data.raw

    def count_changed(self, after: bytes) -> int:
        count = 0
        for at in range(0, self.size, _PIECE):
            old, new = self._before[at : at + _PIECE], after[at : at + _PIECE]
            if old != new:
                items = (memoryview(each).cast(_WORDS[self.item_size]) for each in (old, new))
                count += sum(map(int.__ne__, *items))
        return count


def report(kernel: str, arrays: list[Array], results_to: str) -> None:
    folder = _free_folder(results_to, arrays) if results_to else ""
    print(f"{kernel} has run.")
    for each in arrays:
        after, unit = each.download(), "bytes" if each.dtype == "u1" else "elements"
        count, length = each.count_changed(after), each.size // each.item_size
        # Compilers add variables of their own.
        if each.is_initial and not count:
            continue
        said = f"{count:,} of {length:,} {unit} changed" if count else "unchanged"
        print(f"  {each.name}: {said}")
        if folder:
            _save(os.path.join(folder, each.result_name), each, after)
    if folder:
        print(f"The arrays are in {folder}, as .npy files.")


def _free_folder(place: str, arrays: list[Array]) -> str:
    """Nothing is ever overwritten."""
    inner = (os.path.join(place, f"replay-{number}") for number in itertools.count(1))
    for folder in itertools.chain([place], inner):
        if not any(os.path.lexists(os.path.join(folder, e.result_name)) for e in arrays):
            os.makedirs(folder, 0o700, exist_ok=True)
            return folder
    raise AssertionError


def _save(path: str, array: Array, data: bytes) -> None:
    shape = (array.size // array.item_size,)
    header = repr({"descr": f"<{array.dtype}", "fortran_order": False, "shape": shape})
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        # NumPy wants the data to start at a multiple of 64.
        file.write(b"\x93NUMPY\1\0" + (118).to_bytes(2, "little") + f"{header:117}\n".encode())
        file.write(data)
