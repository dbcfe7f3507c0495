"""The user's Numba functions as they were first compiled, and new dispatchers for them."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import linecache
import os
import re
import sys
import tokenize
import traceback
import warnings
from collections import ChainMap
from importlib import import_module
from types import CodeType, SimpleNamespace
from typing import Any, Iterator, Mapping
from weakref import WeakKeyDictionary

from .. import modified_ns
from .rebuilds.parts import Definition, Namespace, Part, Parts, is_users_module, twins_of
from .rebuilds.trial import CompileError, first_words

_DEFINITION = "_dap_cuda_definition"
# The functions that have `debug` only because they are debugged.
debugged: set[Any] = set()
# By function: its file's text as it was defined, and the globals that Numba has made constants of.
_texts: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
_scopes: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def note_defined(function: Any) -> None:
    path = function.__code__.co_filename
    _texts.setdefault(function, _text_of(path, modified_ns(path)))


def note_compiled(function: Any) -> None:
    if function in _texts and function not in _scopes:
        _scopes[function] = _scope_of(function)


def definition_of(value: Any) -> Definition | None:
    """Of a device function."""
    if sys.modules["numba.cuda.dispatcher"].CUDADispatcher not in type(value).__mro__:
        return None
    if _DEFINITION not in vars(value):
        note_compiled(function := value.py_func)
        options = dict(value.targetoptions)
        if not value._can_compile:
            options["signatures"] = [each.signature for each in value.overloads.values()]
        vars(value)[_DEFINITION] = _defined(function, _scopes.get(function, {}), options, value)
    definition: Definition | None = vars(value)[_DEFINITION]
    return definition


def definition_of_kernel(function: Any, options: dict[str, Any]) -> Definition | None:
    """Call as it is compiled."""
    return _defined(function, _scope_of(function), options, None) if function in _texts else None


def dispatcher_for(function: Any, options: Mapping[str, Any]) -> Any:
    options = dict(options)
    signatures = options.pop("signatures", [])
    dispatcher = import_module("numba.cuda.dispatcher").CUDADispatcher(
        function, targetoptions=options
    )
    for each in signatures:
        dispatcher.compile_device(tuple(each.args), each.return_type)
    if signatures:
        dispatcher.disable_compile()
    return dispatcher


def prepare_trial() -> None:
    import numpy

    # numba-cuda 0.30 needs this name, so under NumPy 2.5 the program has set it.
    vars(numpy).setdefault("row_stack", numpy.vstack)
    # Numba would take a second to import it, for the CPU's linear algebra.
    sys.modules["scipy"] = None  # type: ignore[assignment]


def try_out(parts: Parts, kernel: Part, facts: Mapping[str, Any]) -> None:
    """As far as LLVM's IR."""
    compiler, dispatcher, types = (
        import_module(f"numba.cuda.{e}") for e in ("compiler", "dispatcher", "types")
    )
    capability = facts["capability"]
    vars(dispatcher)["get_current_device"] = lambda: SimpleNamespace(compute_capability=capability)

    def decorate(function: Any, part: Part) -> Any:
        options = {**part.definition.options, "debug": False} if part is not kernel else None
        return function if options is None else dispatcher_for(function, options)

    try:
        made = twins_of([kernel], {e: (e.node, e.file, {}) for e in parts.all}, decorate)
        compiler.compile_cuda(made[kernel], types.void, facts["types"], cc=capability)
    except Exception as error:
        if type(error).__module__.partition(".")[0] != "numba":
            raise
        raise CompileError(first_words(str(error)), *_place_of(error, parts.all)) from None


def _place_of(error: Exception, parts: list[Part]) -> tuple[str, int]:
    """The innermost in the kernel. Numba's message often has none."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    owners = [*(each.f_locals.get("self") for each in frames), error]
    locations: list[Any] = [getattr(each, "loc", None) for each in reversed(owners)]
    places = [(each.filename, each.line) for each in locations if hasattr(each, "filename")]
    if unknown := re.search(r"name '(\w+)' is not defined", str(error)):
        nodes = ((each.file, node) for each in parts for node in ast.walk(each.node))
        places[:0] = [
            (file, e.lineno) for file, e in nodes if isinstance(e, ast.Name) and e.id == unknown[1]
        ]
    own = (each for each in places if any(each[0] == part.file for part in parts))
    return next(own, (parts[0].file, parts[0].node.lineno))


def _defined(
    function: Any, scope: dict[str, Any], options: dict[str, Any], original: Any
) -> Definition | None:
    """None unless the text is sure to be that of its code."""
    code, text = function.__code__, _texts.get(function)
    if code.co_name == "<lambda>" or not (text and code in _codes_in(text, code.co_filename)):
        return None
    return Definition(
        *(os.path.realpath(code.co_filename), code.co_firstlineno, text),
        module=function.__module__,
        qualname=function.__qualname__,
        scope=ChainMap(scope, function.__globals__),
        options=options,
        defaults=function.__defaults__,
        original=original,
    )


def _scope_of(function: Any) -> dict[str, Any]:
    codes = list(_within(function.__code__))
    instructions = (each for code in codes for each in dis.get_instructions(code))
    names = {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"}
    scope = {each: function.__globals__[each] for each in names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            scope[name] = cell.cell_contents
    attributes = {each for code in codes for each in code.co_names}
    return {name: _frozen(each, attributes) for name, each in scope.items()}


def _frozen(value: Any, attributes: set[str], depth: int = 4) -> Any:
    if type(value) is sys.modules["numpy"].ndarray:
        return value.copy("K")
    if not (is_users_module(value) and depth):
        return value
    members = vars(value)
    used = {each: _frozen(members[each], attributes, depth - 1) for each in attributes & {*members}}
    return Namespace(value.__name__, ChainMap(used, members))


@functools.lru_cache(maxsize=32)
def _text_of(path: str, modified: int) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeError):
        return "".join(linecache.getlines(path))


@functools.lru_cache(maxsize=32)
def _codes_in(text: str, path: str) -> list[CodeType]:
    """A notebook compiles each statement by itself, which can give other bytecode."""
    codes: list[CodeType] = []
    with warnings.catch_warnings(), contextlib.suppress(SyntaxError, ValueError):
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
        for each in (tree, *(ast.Module([statement], []) for statement in tree.body)):
            codes += _within(compile(each, path, "exec", dont_inherit=True))
    return codes


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _within(each)
