"""The planted bugs and their twins, and what each must give, on a GPU or from its log."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import PROGRAMS, Marked

FOLDER = PROGRAMS / "checks" / "races"
LOGS = Path(__file__).with_name("logs")


@dataclass
class Case:
    check: str
    program: str
    words: str = ""
    # For each finding in turn: the variable that it names, and the markers of its lines.
    findings: list[tuple[str, ...]] = field(default_factory=list)
    # The start of each remark on what was not counted.
    doubts: list[str] = field(default_factory=list)

    @property
    def marked(self):
        return Marked(FOLDER / self.program)


_RACES = "flag reverse total last helper lanes"
_UNSET = "partly_set accumulate count reused tail"
_LIBRARIES = "dot after_cublas after_batches graph"
CASES = {
    "cupy_race": Case(
        "race",
        "in_cupy.py",
        _RACES,
        [
            ("tile", "reverse_write", "reverse_read"),
            ("sums", "total", "total"),
            ("winner", "last", "last"),
            ("staged", "helper_write", "helper_read"),
            ("pairs", "lanes_write", "lanes_read"),
        ],
    ),
    "cupy_race_twins": Case("race", "in_cupy.py", f"fixed {_RACES}"),
    "cupy_init": Case(
        "init",
        "in_cupy.py",
        _UNSET,
        [("", each) for each in _UNSET.split()[1:]],
        ["what compute-sanitizer reported in library code: cupy_multiply"],
    ),
    "cupy_init_twins": Case("init", "in_cupy.py", "fixed accumulate count reused tail graph"),
    "numba_race": Case("race", "in_numba.py", "", [("tile", "write", "read")]),
    "numba_race_twin": Case("race", "in_numba.py", "fixed"),
    "numba_init": Case("init", "in_numba.py", "", [("", "accumulate")]),
    "numba_init_twin": Case("init", "in_numba.py", "fixed"),
    "triton_init": Case("init", "in_triton.py", "padding atomic", [("", "load"), ("", "atomic")]),
    "triton_init_twins": Case(
        "init",
        "in_triton.py",
        f"fixed padding atomic {_LIBRARIES}",
        doubts=["a read of unset memory at in_triton.py:18, as cuBLAS may have set it"],
    ),
    "training_init": Case(
        "init",
        "in_triton.py",
        "training",
        doubts=["what compute-sanitizer reported in library code: "],
    ),
    "training_race": Case(
        "race",
        "in_triton.py",
        f"fixed padding atomic {_LIBRARIES} training",
        doubts=["what compute-sanitizer reported in library code: cudnn_generated"],
    ),
    "inline_race": Case("race", "inline.py", "", [("ring", "write", "read")]),
    "inline_race_twin": Case("race", "inline.py", "fixed"),
    "native_race": Case(
        "race",
        "native.cu",
        "transpose histogram",
        [("tile", "transpose_write", "transpose_read"), ("bins", "histogram", "histogram")],
    ),
    "native_race_twins": Case("race", "native.cu", "fixed transpose histogram"),
    "native_init": Case(
        "init",
        "native.cu",
        "padded short_copy",
        [("", "twice")],
        ["a read of unset memory at native.cu:34, as that line copies a whole Padded"],
    ),
    "native_init_twin": Case("init", "native.cu", "fixed short_copy"),
}


async def start(dap, config, *filters, breakpoints=None, **traits):
    """With the boxes ticked after `launch`, as an editor may."""
    await dap.request("initialize", {"adapterID": "dap-cuda", **traits})
    await dap.request("launch", {"logFile": str(dap.log), **config})
    for path, lines in (breakpoints or {}).items():
        await dap.set_breakpoints(path, *lines)
    await dap.request("setExceptionBreakpoints", {"filters": list(filters)})
    await dap.request("configurationDone")


async def expect_findings(dap, case):
    """Continues through all of them, to the end of the program."""
    marked = case.marked
    for name, *markers in case.findings:
        await dap.halt()
        stop, places = dap.stop, [(marked.path, getattr(marked, each)) for each in markers]
        assert (stop["reason"], stop["check"]) == ("exception", case.check)
        assert [(each["path"], each["line"]) for each in stop["related"]] == places
        assert re.findall(r"`(\w+)`", stop["text"]) == [name] * bool(name)
        assert all(
            f" at {case.program}:{line} " in stop["text"].replace(",", "") for _, line in places
        )
        threads = await dap.threads()
        assert threads[0]["id"] == stop["threadId"]
        indices = set()
        for thread, related in zip(threads, reversed(stop["related"]), strict=True):
            frames = await dap.frames(thread["id"])
            frame = next(each for each in frames if each["source"].get("path") == marked.path)
            values = await dap.values(frame, "CUDA")
            assert (frame["line"], values["access"]) == (related["line"], related["role"])
            assert values["threadIdx"] == "({},{},{})".format(*related["focus"]["thread"])
            indices.add(values["threadIdx"])
        assert len(indices) == len(markers)
        await dap.request("continue", {"threadId": dap.thread})
    assert await dap.exit_code() == 0, dap.output("stderr")
