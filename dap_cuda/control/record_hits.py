"""Records through cuda-gdb, thread by thread, where a kernel has no code that does it."""

import re
from dataclasses import dataclass
from functools import partial

from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.cuda import dtypes
from dap_cuda.cuda.coordinates import GpuKey, ProgramKey, ThreadKey
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.process import GdbError, GdbGone
from dap_cuda.inspection.data.evaluator import Evaluator
from dap_cuda.inspection.data.values import Values
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.jit.recorders import place_for
from dap_cuda.launches.numbers import LaunchNumbers
from dap_cuda.launches.recorded import Recorded
from dap_cuda.launches.recording import NOT_IN_KERNEL

_SIZES = {"char": 1, "short": 2, "long": 8, "double": 8, "size": 8, "64": 8, "16": 2, "8": 1}


class NotReadable(UserError):
    """The expression is valid, but has no value in this thread."""


@dataclass
class RecordHits:
    evaluator: Evaluator
    values: Values
    numbers: LaunchNumbers
    recorded: Recorded
    editor: Editor

    def __post_init__(self) -> None:
        # The launch's number, by cuda-gdb's for the kernel.
        self._launches: dict[int, int] = {}
        self._working: set[int] = set()
        # The last one, by site and expression.
        self._dtypes: dict[tuple[int, str], str] = {}

    async def record(self, logical: LogicalBreakpoint, thread: ThreadKey) -> None:
        recording, spec = self.recorded.recording, logical.spec
        if isinstance(thread, ProgramKey):
            if not any(spec.site in each for each in recording.kernels.recording.values()):
                self.editor.warn_once(f"Logpoint {spec} is not compiled into this Triton kernel.")
        elif isinstance(thread, GpuKey):
            await self._record_in(logical, thread)
        elif not (logical.is_in_kernel or logical.has_gpu_code):
            recording.refuse(logical, NOT_IN_KERNEL.format("host code"))

    async def _record_in(self, logical: LogicalBreakpoint, thread: GpuKey) -> None:
        spec, numbers = logical.spec, []
        for expression in spec.recorded:
            try:
                numbers.append(await self._number(spec.site, thread, expression))
            except GdbGone:
                raise
            except UserError as error:
                why = f"`{expression}` cannot be recorded: {error}"
                self.recorded.recording.refuse(logical, why)
                return
        if spec.site not in self._working:
            self._working.add(spec.site)
            self.editor.warn_once(
                f"Logpoint {spec} records through cuda-gdb, thread by thread, which is slow: "
                f"{self._why_slow(logical)}. A condition on blockIdx or threadIdx narrows it."
            )
        if thread.kernel not in self._launches:
            # So that the rows of earlier launches come first.
            self.recorded.take_in()
        self.recorded.store.add(spec, thread, await self._launch_of(thread), numbers)

    async def _number(self, site: int, thread: GpuKey, expression: str) -> tuple[str, float | None]:
        try:
            dtype, number = await number_of(self.evaluator, self.values, thread, expression)
        except GdbGone:
            raise
        except UserError as error:
            if not (isinstance(error, NotReadable) or (site, expression) in self._dtypes):
                raise
            # A bool fits in any dtype that it turns out to have.
            return self._dtypes.get((site, expression), "bool"), None
        self._dtypes[site, expression] = dtype
        return dtype, number

    async def _launch_of(self, thread: GpuKey) -> int:
        if thread.kernel not in self._launches:
            try:
                self._launches[thread.kernel] = await self.numbers.of(thread)
            except GdbGone:
                raise
            except UserError:
                self._launches[thread.kernel] = 0
        return self._launches[thread.kernel]

    def _why_slow(self, logical: LogicalBreakpoint) -> str:
        programs = self.recorded.recording.kernels.programs
        plain = (each for each in logical.numbers if each.file in programs and not each.is_marker)
        if logical.context.is_native and not logical.context.python_function:
            return "its kernel was compiled ahead of time, so no code can be added to it"
        if not all(place_for(programs[each.file].text, each.line) for each in plain):
            return "code can be added only on a line that begins a statement, outside `#if`"
        return "its kernel is launched by a CUDA graph, or cannot be compiled again"


async def number_of(
    evaluator: Evaluator, values: Values, thread: ThreadKey, expression: str
) -> tuple[str, float]:
    """Its dtype, as a compiled logpoint would have it, and its value."""
    frame = FrameRef(thread, 0)
    evaluate = partial(evaluator.run, frame, action=partial(values.evaluate, frame), may_call=False)
    try:
        value = await evaluate(expression)
    except GdbError as error:
        try:
            # This reads no memory.
            await evaluate(f"sizeof({expression})")
        except GdbError:
            raise error from None
        raise NotReadable(str(error)) from None
    finally:
        values.forget()
    if value.is_missing:
        raise UserError(f"it is {value.text.strip('<>')}.")
    name, text = type_names.unqualified(value.type), value.text
    size = next((size for word, size in _SIZES.items() if word in name), 4)
    dtype, shape = dtypes.dtype_of(name, size) or ("", ())
    if narrow := dtypes.narrow_dtype(name):
        dtype = narrow if narrow == "float16" else "float32"
        text = await evaluator.text(thread, f"(float)({expression})")
    elif value.is_pointer:
        dtype, text = "uint64", await evaluator.text(thread, f"(unsigned long)({expression})")
    elif name.startswith("enum "):
        dtype, text = "int64", await evaluator.text(thread, f"(long long)({expression})")
    form = r"-?(?:nan|inf|\d[\d.]*(?:e[-+]\d+)?)|true|false"
    if shape or not dtype or "complex" in dtype or not (found := re.match(form, text)):
        raise UserError("it is no number, bool or pointer.")
    if dtype == "bool":
        return dtype, found[0] not in ("false", "0")
    if "float" in dtype:
        return dtype, float(found[0])
    number = int(found[0])
    # A plain `char` has a sign on some machines only.
    return "uint8" if dtype == "int8" and number > 127 else dtype, number
