"""The standard DAP types that the adapter uses."""

from typing import Annotated, Any, Literal

import msgspec

from dap_cuda.protocol.base import MAX_CODE_LENGTH, Natural, Struct

Code = Annotated[str, msgspec.Meta(max_length=MAX_CODE_LENGTH)]


class NoArguments(Struct):
    pass


class InitializeArguments(Struct):
    client_id: str = msgspec.field(default="", name="clientID")
    client_name: str | None = None
    lines_start_at1: bool = True
    columns_start_at1: bool = True
    path_format: str = "path"
    supports_run_in_terminal_request: bool = False
    supports_invalidated_event: bool = False
    supports_start_debugging_request: bool = False
    supports_progress_reporting: bool = False

    def __post_init__(self) -> None:
        if self.path_format != "path":
            raise ValueError(
                f'dap-cuda names sources by file path, so pathFormat must be "path", and not '
                f'"{self.path_format}". Change that in the editor\'s settings for this adapter'
            )


class RestartArguments(Struct):
    arguments: dict[str, Any] | None = None


class CancelArguments(Struct):
    request_id: int | None = None


class Source(Struct):
    name: str | None = None
    path: str | None = None
    source_reference: int | None = None
    presentation_hint: str | None = None
    origin: str | None = None
    sources: list[Any] | None = None


class SourceArguments(Struct):
    source_reference: int = 0
    source: Source | None = None


class SourceBreakpoint(Struct):
    line: Natural
    condition: Code | None = None
    hit_condition: str | None = None
    log_message: Code | None = None


class SetBreakpointsArguments(Struct):
    source: Source
    breakpoints: list[SourceBreakpoint] = []


class FunctionBreakpoint(Struct):
    name: str
    condition: Code | None = None
    hit_condition: str | None = None


class SetFunctionBreakpointsArguments(Struct):
    breakpoints: list[FunctionBreakpoint]


class InstructionBreakpoint(Struct):
    instruction_reference: str
    offset: int = 0
    condition: Code | None = None
    hit_condition: str | None = None


class SetInstructionBreakpointsArguments(Struct):
    breakpoints: list[InstructionBreakpoint]


class DataBreakpointInfoArguments(Struct):
    name: str
    variables_reference: int | None = None
    frame_id: int | None = None


class DataBreakpoint(Struct):
    data_id: str
    access_type: Literal["read", "write", "readWrite"] = "write"
    condition: Code | None = None
    hit_condition: str | None = None


class SetDataBreakpointsArguments(Struct):
    breakpoints: list[DataBreakpoint]


class SetExceptionBreakpointsArguments(Struct):
    filters: list[str]


class Breakpoint(Struct):
    id: int
    verified: bool
    line: int | None = None
    message: str | None = None
    reason: Literal["pending", "failed"] | None = None
    instruction_reference: str | None = None


class ThreadArguments(Struct):
    thread_id: int


class ContinueArguments(Struct):
    thread_id: int | None = None


class StepArguments(ThreadArguments):
    granularity: Literal["statement", "line", "instruction"] = "statement"


class Thread(Struct):
    id: int
    name: str


class StackTraceArguments(Struct):
    thread_id: int
    start_frame: Natural = 0
    levels: Natural = 0


class StackFrame(Struct):
    id: int
    name: str
    line: int
    column: int
    source: Source | None = None
    presentation_hint: Literal["label", "subtle"] | None = None
    instruction_pointer_reference: str | None = None
    # An editor offers Restart Frame unless this is False.
    can_restart: bool | None = None


class ScopesArguments(Struct):
    frame_id: int


class Scope(Struct):
    name: str
    variables_reference: int
    expensive: bool
    presentation_hint: str | None = None


class VariablesArguments(Struct):
    variables_reference: int
    filter: Literal["indexed", "named"] | None = None
    start: Natural = 0
    count: Natural = 0


class VariableHint(Struct):
    attributes: list[str]


class Variable(Struct):
    name: str
    value: str
    variables_reference: int
    type: str | None = None
    evaluate_name: str | None = None
    indexed_variables: int | None = None
    named_variables: int | None = None
    memory_reference: str | None = None
    presentation_hint: VariableHint | None = None
    # VS Code offers menu items by it.
    menu_context: str | None = msgspec.field(default=None, name="__vscodeVariableMenuContext")


class SetVariableArguments(Struct):
    variables_reference: int
    name: str
    value: str


class SetExpressionArguments(Struct):
    expression: str
    value: str
    frame_id: int | None = None


class EvaluateArguments(Struct):
    expression: str
    frame_id: int | None = None
    context: str = "repl"


class CompletionsArguments(Struct):
    text: str
    column: Natural
    line: Natural | None = None
    frame_id: int | None = None


class CompletionItem(Struct):
    label: str
    length: int


class ReadMemoryArguments(Struct):
    memory_reference: str
    count: Natural
    offset: int = 0


class WriteMemoryArguments(Struct):
    memory_reference: str
    data: str
    offset: int = 0
    allow_partial: bool = False


class DisassembleArguments(Struct):
    memory_reference: str
    instruction_count: Natural
    offset: int = 0
    instruction_offset: int = 0


class DisassembledInstruction(Struct):
    address: str
    instruction: str
    symbol: str | None = None
    location: Source | None = None
    line: int | None = None
    presentation_hint: Literal["invalid"] | None = None
