"""Tells the user's GPU code from a library's, which may read unset memory or race on purpose."""

import contextlib
import mmap
import re
from functools import cached_property

from dap_cuda.cuda.names import qualified_name
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.snapshots import read_source
from dap_cuda.sanitizer.records import Access, Site
from dap_cuda.targets.base import Target

_HEADER_LIBRARIES = ("cub::", "thrust::", "cutlass::")


class Ownership:
    def __init__(self, places: Places, kernels: Kernels, target: Target) -> None:
        self._places = places
        self._kernels = kernels
        self._target = target

    def users_site(self, access: Access) -> Site | None:
        """The innermost."""
        return next(filter(self._is_users, access.stack), None)

    def is_tritons(self, site: Site) -> bool:
        if not site.file.endswith(".py"):
            return False
        file = self._kernels.index.read(site.file)
        lines = file.text.split("\n")
        heads = (lines[each.lines[0] - 1 : each.body] for each in file.functions_at(site.line))
        return any("@triton." in line for head in heads for line in head)

    def _is_users(self, site: Site) -> bool:
        if program := self._places.program_at(site.file):
            return program.is_users
        if is_library_code(site.file):
            return False
        return bool(self._places.text_of(site.file)) or self._is_defined_here(site.function)

    def _is_defined_here(self, function: str) -> bool:
        """For code that has no line tables, or whose source is not where they say."""
        qualified = qualified_name(function)
        name = qualified.rpartition("::")[2]
        if not name or qualified.startswith(_HEADER_LIBRARIES):
            return False
        definition = re.compile(rf"__(?:global|device)__[^;{{}}]{{0,300}}\b{re.escape(name)}\s*\(")
        return any(map(definition.search, self._sources)) or self._is_in_executable(name)

    def _is_in_executable(self, name: str) -> bool:
        if self._target.is_python:
            return False
        with (
            contextlib.suppress(OSError, ValueError),
            open(self._target.executable, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            # nvcc gives each kernel that it compiles a stub on the host.
            stub = rb"__device_stub__\w*" + re.escape(name.encode(errors="replace"))
            return re.search(stub, data) is not None
        return False

    @cached_property
    def _sources(self) -> list[str]:
        files = self._kernels.index.project.files
        return [read_source(each) for each in files if each.endswith((".cu", ".cuh"))]
