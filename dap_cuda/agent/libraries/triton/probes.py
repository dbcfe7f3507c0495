"""Has Triton's code generator put a probe before each statement.

A probe stores the values that are new since the last one, and lets the program wait there. Each
call gets a copy of its function, so a probe's number, its site, stands for a whole stack.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import os
import threading
from dataclasses import dataclass, field
from typing import Any, Dict, Iterator, List

from ...probe_format import EITHER, OUTSIDE
from ..rebuilds.texts import is_comment, last_line, statements_in
from ..wrapping import Arguments, Call, around
from . import block_pointers, expressions, ptx, reads, records
from .cells import Cells, Stored

# By file and line.
Conditions = Dict[str, Dict[int, str]]
# As the adapter has sent them.
Logpoints = List[Dict[str, Any]]
# These make the compiler reorder a loop's turns, or give them to different warps.
_LOOP_HINTS = ("warp_specialize", "flatten", "num_stages", "loop_unroll_factor")
_NO_STOP = 255


@dataclass
class Build:
    conditions: Conditions
    logpoints: Logpoints = field(default_factory=list)
    cells: Cells = field(default_factory=Cells)
    sites: list[dict[str, Any]] = field(default_factory=lambda: [{}])
    calls: Iterator[int] = field(default_factory=itertools.count)
    # The function whose generator is about to be made.
    callee: Function | None = None
    # True in code that is thrown away, and in a condition.
    is_muted: bool = False

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        before, self.is_muted = self.is_muted, True
        try:
            yield
        finally:
            self.is_muted = before


class _Current(threading.local):
    build: Build | None = None
    # The condition or the logpoint that the last build has failed at, and why.
    failure: tuple[Any, str] | None = None


current = _Current()


@dataclass
class Function:
    """One call of a function, or the kernel."""

    build: Build
    caller: int = OUTSIDE
    depth: int = 1
    # By variable: the kernel's argument that its pointers are counted from.
    origins: dict[str, str] = field(default_factory=dict)
    generator: Any = None
    site: int = OUTSIDE
    body: list[ast.stmt] | None = None
    # By statement: the first line whose breakpoints belong to it.
    first_lines: dict[int, int] = field(default_factory=dict)
    ended: list[Any] = field(default_factory=list)

    def generate(self, statements: list[ast.stmt], visit: Any) -> None:
        is_body = self.body is None
        if is_body:
            self._begin(statements)
        with self.build.cells.region() as stored:
            for statement in statements:
                if not is_comment(statement):
                    self._probe(statement, stored)
                self._generate(statement, visit)
                if isinstance(statement, ast.Return):
                    return
        if is_body and self.depth == 1:
            ptx.leave(self.generator)

    def note_site(self, site: int) -> None:
        """For the rest of a statement, after the probes of what it contains."""
        self.site = site
        ptx.probe(self.generator, site, _NO_STOP)

    def origin_of(self, node: ast.AST) -> str:
        """Any answer gives true offsets. The first pointer that is named gives telling ones."""
        if isinstance(node, ast.Name):
            return self.origins.get(node.id, "")
        if getattr(getattr(node, "func", None), "attr", "").startswith(("load", "atomic")):
            return ""
        return next(filter(None, map(self.origin_of, ast.iter_child_nodes(node))), "")

    def _begin(self, body: list[ast.stmt]) -> None:
        self.body, last = body, 0
        for each in statements_in(body):
            self.first_lines[id(each)], last = last + 1, max(last, last_line(each))
        if self.depth == 1:
            ptx.enter(self.generator)
            self.origins = {name: name for name in self.build.cells.keep_arguments(self.generator)}

    def _generate(self, statement: ast.stmt, visit: Any) -> None:
        if isinstance(statement, ast.Return) and self.depth == 1:
            ptx.leave(self.generator)
        if isinstance(statement, ast.For) and isinstance(statement.iter, ast.Call):
            loop = statement.iter
            loop.keywords = [each for each in loop.keywords if each.arg not in _LOOP_HINTS]
        visit(self.generator, [statement])
        if isinstance(statement, ast.For):
            # After its loop, Triton leaves the counter with no value.
            counter = self.generator.lscope.get(getattr(statement.target, "id", ""))
            self.ended += [counter.handle] if hasattr(counter, "handle") else []
        elif isinstance(statement, ast.Assign):
            for name, value in _assignments(statement.targets[0], statement.value):
                self.origins[name] = self.origin_of(value)

    def _probe(self, statement: ast.stmt, stored: Stored) -> None:
        generator, build = self.generator, self.build
        code, offset = generator.jit_fn.fn.__code__, generator.begin_line
        path, first = os.path.realpath(code.co_filename), self.first_lines[id(statement)]
        lines = range(
            code.co_firstlineno if first == 1 else offset + first,
            offset + last_line(statement) + 1,
        )
        self.site = len(build.sites)
        visible = {
            name: value
            for name, value in generator.lscope.items()
            if not any(_handle_of(value) is each for each in self.ended)
        }
        variables, written = build.cells.store(generator, self.site, visible, self.origins, stored)
        for each in (e for e in build.logpoints if e["file"] == path and e["line"] in lines):
            width = max(len(other["recorded"]) for other in build.logpoints)
            with build.muted(), _blaming(each):
                written += records.record(generator, build.cells, self.site, each, width)
        wanted = (text for line, text in build.conditions.get(path, {}).items() if line in lines)
        condition = EITHER.join(sorted({each for text in wanted for each in text.split(EITHER)}))
        build.sites.append(
            {
                "function": generator.jit_fn.fn.__name__,
                "path": path,
                "line": offset + statement.lineno,
                "lines": [lines.start, lines.stop],
                "is_first": first == 1,
                "caller": self.caller,
                "depth": self.depth,
                "condition": condition,
                "variables": variables,
                "written": written,
            }
        )
        ptx.probe(generator, self.site, self.depth, self._test(condition) if condition else None)

    def _test(self, condition: str) -> Any:
        """1 if any of them holds, for a block in any element."""
        import triton.language as tl

        generator, semantic, results = self.generator, self.generator.semantic, []
        for each in condition.split(EITHER):
            with self.build.muted(), _blaming(each):
                holds = semantic.cast(expressions.value_of(generator, f"({each}\n) != 0"), tl.int32)
                results.append(
                    generator.call_JitFunction(tl.max, [holds], {}) if holds.shape else holds
                )
        return functools.reduce(semantic.or_, results)


@contextlib.contextmanager
def _blaming(culprit: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        current.failure = culprit, expressions.reason_of(error)
        raise


def install(module: Any) -> None:
    generator_type = module.CodeGenerator
    visit = generator_type.visit_compound_statement

    def function_of(generator: Any) -> Function | None:
        function: Function | None = getattr(generator, "_dap_cuda", None)
        return None if function is None or function.build.is_muted else function

    @around(generator_type, "__init__", "self", "is_kernel", "noinline")
    def _(arguments: Arguments, call: Call) -> Any:
        if build := current.build:
            function = Function(build) if arguments["is_kernel"] else build.callee
            if function:
                # The probes keep their slot in a register of the kernel's.
                arguments["noinline"], build.callee = False, None
                function.generator, arguments["self"]._dap_cuda = arguments["self"], function
        return call()

    @around(module, "mangle_fn")
    def _(arguments: Arguments, call: Call) -> Any:
        build = current.build
        # An expression's functions are generated anew, so that what they do is seen.
        is_own = build and (build.callee or reads.is_in_expression())
        return f"{call()}_{next(build.calls)}" if build and is_own else call()

    @around(generator_type, "visit_compound_statement", "self", "stmts")
    def _(arguments: Arguments, call: Call) -> Any:
        if (function := function_of(arguments["self"])) is None:
            return call()
        site = function.site
        function.generate(arguments["stmts"], visit)
        if isinstance(arguments["self"].cur_node, ast.While):
            function.note_site(site)
        return None

    @around(generator_type, "_find_carries")
    def _(arguments: Arguments, call: Call) -> Any:
        with current.build.muted() if current.build else contextlib.nullcontext():
            return call()

    # A function that a reduction calls goes another way. It is not the whole program's to run.
    @around(generator_type, "call_Function", "self", "node", "fn")
    def _(arguments: Arguments, call: Call) -> Any:
        caller, callee = function_of(arguments["self"]), arguments["fn"]
        callee = getattr(callee, "__func__", callee)
        if not (caller and isinstance(callee, module.JITFunction)) or is_tritons(callee):
            return call()
        node, site = arguments["node"], caller.site
        given = [(each.arg, each.value) for each in getattr(node, "keywords", [])]
        given += zip(callee.arg_names, getattr(node, "args", []))
        origins = {name: caller.origin_of(value) for name, value in given}
        caller.build.callee = Function(caller.build, site, caller.depth + 1, origins)
        result = call()
        caller.build.callee = None
        caller.note_site(site)
        return result

    # The plain build has printed already.
    for function, run in list(generator_type.statically_implemented_functions.items()):
        if function.__name__ == "static_print":
            generator_type.statically_implemented_functions[function] = functools.partial(
                _unless_probing, run
            )
    reads.install()
    block_pointers.install(lambda: current.build is not None)


def _unless_probing(run: Any, *arguments: Any) -> Any:
    return None if current.build else run(*arguments)


def is_tritons(function: Any) -> bool:
    return bool(function.fn.__module__.partition(".")[0] == "triton")


def _handle_of(value: Any) -> Any:
    # Triton's tuples raise ValueError for a name that they lack.
    return getattr(value, "__dict__", {}).get("handle")


def _assignments(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    for position, each in enumerate(getattr(target, "elts", [])):
        parts = value.elts[position : position + 1] if isinstance(value, ast.Tuple) else []
        yield from _assignments(each, parts[0] if parts else value)
