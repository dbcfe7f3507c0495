"""Launch and attach configurations. `schemas/` is generated from these types."""

import shlex
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, inspect

from dap_cuda.errors import UserError
from dap_cuda.protocol.base import Natural, Struct, convert

DebugInfo = Literal["full", "lines", "off"]
Words = list[str] | str
Check = Literal["bounds", "nan", "race", "init", "launch"]
# Each is an exception filter too, with this label.
CHECKS: dict[Check, str] = {
    "bounds": "GPU: access out of bounds",
    "nan": "GPU: first NaN",
    "race": "GPU: race in shared memory",
    "init": "GPU: read of unset memory",
    "launch": "GPU: bad launch",
}


def _doc(text: str) -> Meta:
    return Meta(description=text)


class Server(Struct):
    """Either `command`, or `port` and `host`."""

    command: Annotated[Words, _doc("Starts a cuda-gdbserver that speaks on stdio.")] = []
    host: Annotated[str, _doc("Where a cuda-gdbserver listens.")] = "localhost"
    port: Annotated[int | str, _doc("The port that it listens on.")] = ""


class Config(Struct):
    type: Annotated[str, _doc("The editor's name for this adapter.")] = ""
    program: Annotated[str, _doc("An executable or a .py file.")] = ""
    cwd: Annotated[str, _doc("The working folder, also searched for sources.")] = ""
    source_folders: Annotated[list[str], _doc("More folders to search for sources.")] = []
    debugger_path: Annotated[str, _doc("The cuda-gdb to use.")] = ""
    debugger_args: Annotated[Words, _doc("Extra arguments for cuda-gdb.")] = []
    init_commands: Annotated[list[str], _doc("cuda-gdb commands to run first.")] = []
    log_file: Annotated[str, _doc("A file to append the DAP and MI traffic to.")] = ""
    source_map: Annotated[dict[str, str], _doc("Folders as built, to folders here.")] = {}
    max_gpu_threads: Annotated[
        int, Meta(ge=1, le=1024, description="How many GPU threads are listed.")
    ] = 48
    mi_debugger_path: Annotated[str, _doc("Nsight's name for debuggerPath.")] = ""
    mi_debugger_args: Annotated[Words, _doc("Nsight's name for debuggerArgs.")] = []
    sysroot: Annotated[str, _doc("The root folder of the program's libraries.")] = ""
    additional_so_lib_search_path: Annotated[
        str, _doc("More folders to find libraries in, joined by ':' or ';'.")
    ] = msgspec.field(default="", name="additionalSOLibSearchPath")
    verbose_logging: Annotated[bool, _doc("Show the MI traffic in the debug console.")] = False
    limit_output: Annotated[
        bool, _doc("Leave out the middle of a flood of output, which would freeze the editor.")
    ] = True
    stop_on_entry: Annotated[bool, _doc("Stop at the start of the program.")] = False
    kill_after: Annotated[
        float,
        Meta(ge=0, le=86400, description="Seconds that a program gets to end once it is asked to."),
    ] = 10
    break_on_launch: Annotated[bool, _doc("Stop at the start of each kernel.")] = False
    checks: Annotated[
        list[Check], _doc("Checks to run, beside those that the editor asks for.")
    ] = []
    launch_blocking: Annotated[
        bool, _doc("The host waits up to 5 s for each kernel, so that a stop shows its launch.")
    ] = True
    max_kept_mib: Annotated[
        int,
        Meta(ge=0, le=1 << 20, description="Host memory for a launch's inputs, to run it again."),
    ] = msgspec.field(default=256, name="maxKeptMiB")
    record_to: Annotated[str, _doc("A folder for record.npz, from `record:` logpoints.")] = ""
    capture_launch: Annotated[str, _doc("KERNEL or KERNEL#N: a launch to save in captureTo.")] = ""
    capture_to: Annotated[str, _doc("A folder for the capture of captureLaunch.")] = ""
    debug_info: Annotated[
        DebugInfo, _doc("For kernel strings: full (-G), lines (stay optimised) or off.")
    ] = "full"
    debug_python: Annotated[bool, _doc("Debug a Python program's own code too, with debugpy.")] = (
        True
    )
    just_my_code: Annotated[
        bool, _doc("Python stops and steps leave out installed packages and their kernels.")
    ] = True
    show_return_value: Annotated[
        bool, _doc("After a Python step, list what each call returned among the locals.")
    ] = True
    no_debug: Annotated[bool, _doc("Run with no debugger: nothing stops the program.")] = False
    stop_at_entry: Annotated[bool, _doc("Nsight's name for stopOnEntry.")] = False
    on_api_error: Annotated[
        Literal["stop", "ignore", "hide"],
        _doc("When a CUDA API call fails: stop, print a warning (ignore), or do nothing (hide)."),
    ] = msgspec.field(default="hide", name="onAPIError")
    pre_run_commands: Annotated[list[str], _doc("cuda-gdb commands to run last.")] = []
    target: Annotated[Server | None, _doc("A cuda-gdbserver to debug through.")] = None
    ssh: Annotated[str, _doc("[user@]host on which to start cuda-gdbserver, over ssh.")] = ""
    ssh_args: Annotated[Words, _doc("Extra options for ssh.")] = []
    server_path: Annotated[
        str, _doc("With ssh, or for a rank, the cuda-gdbserver to use there.")
    ] = ""
    remote_timeout: Annotated[
        float, Meta(ge=1, le=86400, description="Seconds after which a silent link counts as lost.")
    ] = 20


class EnvironmentEntry(Struct):
    name: str
    value: str | None = None


class LaunchConfig(Config):
    """Starts a program under cuda-gdb."""

    module: Annotated[str, _doc("Run `python -m MODULE` instead of a program.")] = ""
    code: Annotated[str, _doc("Run `python -c CODE` instead of a program.")] = ""
    capture: Annotated[str, _doc("Replay the launch in this folder instead of a program.")] = ""
    results_to: Annotated[str, _doc("With capture, a folder for each array as a .npy file.")] = ""
    python: Annotated[Words, _doc("The interpreter, or a list of it and its options.")] = ""
    args: Annotated[Words, _doc("The program's arguments: a list, or a shell-style string.")] = []
    env: Annotated[dict[str, str | None], _doc("Variables to set; null removes one.")] = {}
    env_file: Annotated[str, _doc("A file of NAME=value lines; env overrides it.")] = ""
    console: Annotated[
        Literal["internalConsole", "integratedTerminal", "externalTerminal"],
        _doc("Where the program's input and output go."),
    ] = "internalConsole"
    stdin: Annotated[str, _doc("A file for the program to read as its standard input.")] = ""
    sub_process: Annotated[
        bool, _doc("Give each worker process that uses the GPU a child debug session.")
    ] = False
    ranks: Annotated[list[Natural], _doc("With subProcess, debug only these ranks.")] = []
    triton_interpreter: Annotated[
        bool, _doc("Run Triton's kernels in Python, where they stop with no GPU.")
    ] = False
    environment: Annotated[list[EnvironmentEntry], _doc("Nsight's form of env.")] = []
    caller: Annotated[str, _doc("Set by `dap-cuda run`, whose streams the program inherits.")] = (
        msgspec.field(default="", name="__caller")
    )


class AttachConfig(Config):
    """Attaches to a process or a cuda-gdbserver, or opens a GPU core dump."""

    process_id: Annotated[int | str, _doc("A process here, or with ssh or target one there.")] = ""
    stop_on_attach: Annotated[bool, _doc("Show where a running process is, and wait.")] = True

    core_file: Annotated[str, _doc("A GPU core dump: plain, .gz or .xz.")] = ""
    parent: Annotated[str, _doc("Set by the adapter, for a worker's debug session.")] = (
        msgspec.field(default="", name="__parent")
    )


C = TypeVar("C", bound=Config)

# Editors put these in every configuration.
_EDITOR_KEYS = frozenset(
    {"request", "name", "preLaunchTask", "postDebugTask", "presentation", "debugServer"}
    | {"internalConsoleOptions", "serverReadyAction", "linux", "osx", "windows"}
    | {"preRestartTask", "postRestartTask", "suppressMultipleSessionWarning"}
)
# One of these says what is to be debugged.
SUBJECT_KEYS = ("program", "module", "code", "capture", "coreFile", "processId", "target", "ssh")


def parse_config(raw: dict[str, Any], kind: type[C]) -> tuple[C, list[str]]:
    """Returns the configuration, and a warning for each key that has no effect."""
    fields = _keys_of(kind)
    # Going on without it would start a second copy of the program.
    if raw.get("processId") and "processId" not in fields:
        raise UserError('"processId" needs "request" to be "attach".')
    warnings = [
        _unknown_key(key, fields)
        for key in raw
        if key not in fields and key not in _EDITOR_KEYS and not key.startswith("__")
    ]
    if isinstance(server := raw.get("target"), dict):
        known = _keys_of(Server)
        warnings += [_unknown_key(key, known) for key in server if key not in (*known, "type")]
    # null, and Lua's empty table, both mean "not set".
    given = {key: value for key, value in raw.items() if key in fields and value not in _UNSET}
    given = _as_meant(given, inspect.type_info(kind))
    for name, value in given["env"].items() if isinstance(given.get("env"), dict) else ():
        if not isinstance(value, str | None):
            raise UserError(f"The value of {name} in `env` must be a string. Put it in quotes.")
    for key, value in given.items():
        if _holds_nul(value):
            raise UserError(f'"{key}" holds a NUL character, which a program cannot be given.')
    return convert(given, kind, "configuration"), warnings


_UNSET: tuple[object, ...] = (None, [], {})
_NUMBERS = {inspect.IntType, inspect.FloatType}


def _as_meant(value: Any, wanted: inspect.Type) -> Any:
    """Helix sends any text of digits as a number, and dape sends Lisp's empty list as false."""
    choices = _choices(wanted)
    if type(value) is int and inspect.StrType in choices and not choices.keys() & _NUMBERS:
        return str(value)
    if isinstance(value, list) and (items := choices.get(inspect.ListType)):
        return [_as_meant(each, items.item_type) for each in value]
    if isinstance(value, dict) and (entries := choices.get(inspect.DictType)):
        return {key: _as_meant(each, entries.value_type) for key, each in value.items()}
    if isinstance(value, dict) and (struct := choices.get(inspect.StructType)):
        fields = {field.encode_name: field.type for field in struct.fields}
        return {
            key: _as_meant(each, fields[key])
            for key, each in value.items()
            if key in fields and (each is not False or inspect.BoolType in _choices(fields[key]))
        }
    return value


def _choices(wanted: inspect.Type) -> dict[type, Any]:
    if isinstance(wanted, inspect.Metadata):
        return _choices(wanted.type)
    parts = wanted.types if isinstance(wanted, inspect.UnionType) else (wanted,)
    return {type(each): each for each in parts}


def _keys_of(kind: type[Struct]) -> list[str]:
    return [field.encode_name for field in msgspec.structs.fields(kind)]


def _unknown_key(key: str, known: list[str]) -> str:
    import difflib

    nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
    return f'Unknown key "{key}" is ignored. The nearest known key is "{nearest}".'


def _holds_nul(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_nul, [*value, *value.values()]))
    if isinstance(value, list):
        return any(map(_holds_nul, value))
    return isinstance(value, str) and "\0" in value


def child_settings(config: Config, number: int) -> dict[str, Any]:
    """The keys that the debug session of a worker or a rank takes over from its parent's."""
    given = msgspec.to_builtins(config)
    kept = set(_keys_of(Config)) - {*SUBJECT_KEYS, "stopOnEntry", "stopAtEntry", "logFile"}
    log = {"logFile": f"{config.log_file}.{number}"} if config.log_file else {}
    return {key: value for key, value in given.items() if key in kept} | log


def split_words(words: Words, key: str) -> list[str]:
    if isinstance(words, list):
        return words
    try:
        return shlex.split(words)
    except ValueError as error:
        raise UserError(f'"{key}" cannot be split: {error}. Give it as a list.') from None


def whole_number(value: int | str, key: str, largest: int) -> int:
    """Editors' pickers and prompts give numbers as text."""
    text = str(value).strip()
    if not (text.isascii() and text.isdecimal() and len(text) < 12 and 1 <= int(text) <= largest):
        raise UserError(f'"{key}" must be a number from 1 to {largest}, not "{value}".')
    return int(text)
