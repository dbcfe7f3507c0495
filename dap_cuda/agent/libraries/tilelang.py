"""TileLang's CUDA gets `#line` directives that name the user's lines.

It stays optimised: with -G, a kernel that copies tiles with TMA faults.
"""

from __future__ import annotations

import dataclasses
import inspect
from importlib import import_module
from typing import Any

from .. import link
from .builds import level_of, level_of_file
from .keys import key_with_files
from .versions import tolerating
from .wrapping import Arguments, Call, around

_CACHE = "TILELANG_CACHE_DIR"
# At level 2 every line has a directive. At 1, what follows a statement drifts to later lines.
_DIRECTIVES = {"tl.emit_line_directives": 2}
_keys: set[str] = set()


def tilelang_settings(module: Any) -> None:
    settings = module.Environment
    # The program may change either setting at any time.
    around(settings, "get_cache_read_dirs")(lambda arguments, call: [link.cache_folder(_CACHE)])
    around(settings, "is_span_enable")(lambda arguments, call: True)


def tilelang_compiler(module: Any) -> None:
    # A version without it would refuse the setting.
    import_module("tilelang.transform").PassConfigKey(*_DIRECTIVES)
    cache = import_module("tilelang.cache.kernel_cache").KernelCache

    @around(cache, "_generate_key", "func")
    def _(arguments: Arguments, call: Call) -> Any:
        level, place = _level_and_place(arguments["func"])
        return key_with_files((call(), place, level), place[0]) if level else call()

    # What this returns also goes to processes that compile without an agent.
    @around(module, "_merge_func_compile_args", "func", "pass_configs")
    def _(arguments: Arguments, call: Call) -> Any:
        if _level_and_place(arguments["func"])[0]:
            arguments["pass_configs"] = _with_directives(arguments["pass_configs"])
        return call()

    @around(module.JITKernel, "_compile_and_create_adapter", "self", "tilelang_func")
    def _(arguments: Arguments, call: Call) -> Any:
        kernel = arguments["self"]
        with tolerating("tilelang"):
            if _level_and_place(arguments["tilelang_func"])[0]:
                kernel.pass_configs = _with_directives(kernel.pass_configs)
        return call()

    _note_key("compiler")


def tilelang_tuner(module: Any) -> None:
    @around(module.AutoTuner, "run", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        tuner = arguments["self"]
        with tolerating("tilelang"):
            if level_of(inspect.unwrap(tuner.fn)):
                configs = _with_directives(tuner.compile_args.pass_configs)
                tuner.compile_args = dataclasses.replace(tuner.compile_args, pass_configs=configs)
        return call()

    # The winner's binary is stored under this key.
    @around(module.AutoTuner, "generate_cache_key", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        key = call()
        with tolerating("tilelang"):
            code = inspect.unwrap(arguments["self"].fn).__code__
            return key and key_with_files((key, code.co_firstlineno), code.co_filename)
        return None

    _note_key("tuner")


def _note_key(owner: str) -> None:
    """The cache can be kept once both of its keys are ours."""
    _keys.add(owner)
    if _keys == {"compiler", "tuner"}:
        link.keep_cache(_CACHE)


def _level_and_place(function: Any) -> tuple[str | None, tuple[str, int]]:
    with tolerating("tilelang"):
        spans = import_module("tilelang.ir")
        if place := spans.span_to_location(spans.get_prim_func_span(function)):
            return level_of_file(place[0]), place
    return None, ("", 0)


def _with_directives(configs: dict[str, Any] | None) -> dict[str, Any]:
    return {**(configs or {}), **_DIRECTIVES}
