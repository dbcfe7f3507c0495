"""Finds the file that an option such as --break names."""

import os

from dap_cuda.client.client import Body
from dap_cuda.errors import UserError
from dap_cuda.jit.snapshots import read_source


class NamedFiles:
    def __init__(self, config: Body) -> None:
        cwd, capture = str(config.get("cwd", "")), config.get("capture")
        self._folders = [os.getcwd(), cwd]
        # In a replay, for each source and for its copy: the one of them that is used.
        self._in_use: dict[str, str] = {}
        if capture:
            self._open(os.path.join(cwd, os.path.expanduser(str(capture))))

    def find(self, option: str, name: str, line: int) -> str:
        paths = (os.path.abspath(os.path.join(e, os.path.expanduser(name))) for e in self._folders)
        here = next(filter(os.path.isfile, paths), "")
        if not (path := self._in_replay(option, name, here) or here):
            raise UserError(f"{option} names {name}, and there is no such file here.")
        with open(path, "rb") as file:
            count = len(file.read().splitlines())
        if not 1 <= line <= count:
            raise UserError(f"{option} names line {line} of {path}, which has {count} lines.")
        return path

    def _open(self, folder: str) -> None:
        from dap_cuda.captures.editing import choose_sources
        from dap_cuda.captures.reading import open_capture

        opened = open_capture(folder)
        root = choose_sources(opened).root
        for source in opened.capture.sources:
            self._in_use |= dict.fromkeys([source, opened.copy_of(source)], root + source)

    def _in_replay(self, option: str, name: str, here: str) -> str:
        """A source may be named by the end of its path."""
        if used := self._in_use.get(here) or self._in_use.get(here and os.path.realpath(here)):
            if read_source(used) != read_source(here):
                raise UserError(f"{option} names {here}, but the replay uses {used}. Name that.")
            return used
        ending = os.path.join("/", os.path.normpath(name))
        found = sorted({used for path, used in self._in_use.items() if path.endswith(ending)})
        if found[1:]:
            raise UserError(f"{option} names {name}, which may be {' or '.join(found)}.")
        return "".join(found)
