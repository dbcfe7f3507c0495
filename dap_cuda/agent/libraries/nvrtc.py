"""Names the texts that reach NVRTC directly, and gives them lines, where no breakpoint can."""

from __future__ import annotations

import dataclasses
from typing import Any

from .builds import ask_build

_WITH_LINES = {b"-G", b"--device-debug", b"-lineinfo", b"--generate-line-info"}


def bindings(module: Any) -> None:
    create, compile_program = module.nvrtcCreateProgram, module.nvrtcCompileProgram

    def create_named(src: Any, *others: Any, **keywords: Any) -> Any:
        if isinstance(src, bytes):
            text = _named(src.decode("utf-8", "surrogateescape"))
            src = text.encode("utf-8", "surrogateescape")
        return create(src, *others, **keywords)

    def compile_with_lines(prog: Any, numOptions: int, options: Any) -> Any:
        given = list(options or ())[:numOptions]
        given += [b"-lineinfo"] * _WITH_LINES.isdisjoint(given)
        return compile_program(prog, len(given), given)

    module.nvrtcCreateProgram, module.nvrtcCompileProgram = create_named, compile_with_lines


def cuda_core(module: Any) -> None:
    # The class is compiled, so its methods cannot be replaced.
    class Program(module.Program):  # type: ignore[misc]
        def __init__(self, code: Any, code_type: Any, options: Any = None) -> None:
            if isinstance(code, str) and str(code_type).lower() == "c++":
                code, options = _named(code), options or module.ProgramOptions()
                if isinstance(options, dict):
                    options = module.ProgramOptions(**options)
                if not options.debug:
                    options = dataclasses.replace(options, lineinfo=True)
            super().__init__(code, code_type, options)

    module.Program = Program


def _named(text: str) -> str:
    return ask_build([text], [], "nvrtc", [])[0][0]
