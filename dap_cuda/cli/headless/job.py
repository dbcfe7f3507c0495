"""What a command line asks for, as a configuration and breakpoints."""

import os
import re
import shutil
from argparse import Namespace
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from dap_cuda.cli.headless.launch_json import filled_in, read_configuration, workspace_of
from dap_cuda.cli.headless.named_files import NamedFiles
from dap_cuda.client.client import Body, request_of
from dap_cuda.errors import UserError
from dap_cuda.protocol.config import CHECKS
from dap_cuda.targets.environment import is_same_folder

_PYTHON = re.compile(r"python[\d.]*t?")
# Single letters can be run together, and the first that takes a value ends them.
_PYTHON_OPTION = re.compile(r"-(?P<flags>[^-cmWX]*)(?P<letter>[cmWX])(?P<value>.*)", re.DOTALL)
_BREAK = re.compile(r"(?P<file>.+?):(?P<line>\d{1,9})(?:\s+if\s+(?P<condition>\S.*))?", re.DOTALL)
_BREAK_ON_NAME = re.compile(r"(?P<name>\w+(?:::\w+)*)(?:\s+if\s+(?P<condition>\S.*))?", re.DOTALL)
_RECORD = re.compile(r"(?P<file>.+?):(?P<line>\d{1,9})\s+(?P<values>[^\s;].*)", re.DOTALL)
_WRITE = re.compile(r"\w+(?:::\w+)*:\w+\[\s*-?\d{1,18}(?:\s*,\s*-?\d{1,18})*\s*\]", re.ASCII)
_SETTING = re.compile(r"[A-Za-z_]\w*=")
_SUBJECTS = {
    "run": (
        ("program", "module", "code", "capture", "target"),
        "a program: `dap-cuda run -- PROGRAM ARGS`",
    ),
    "replay": (("capture",), "the folder of a capture"),
    "attach": (("processId", "target"), "--pid N, --remote HOST:PORT, or --ssh HOST --pid N"),
    "core": (("coreFile",), "the file of a GPU core dump"),
}


@dataclass
class Job:
    config: Body
    prints: list[str]
    lines: dict[str, list[Body]] = field(default_factory=dict)
    functions: list[Body] = field(default_factory=list)
    # The ids of data breakpoints.
    writes: list[str] = field(default_factory=list)
    dump_folder: str | None = None
    timeout: float | None = None
    max_stops: int | None = None
    # Whether the program starts on this machine, and so inherits from this command.
    is_local_launch: bool = False

    @property
    def logpoints(self) -> dict[str, list[Body]]:
        """What is left of `lines` once the breakpoints are off."""
        return {path: [e for e in each if "logMessage" in e] for path, each in self.lines.items()}

    @property
    def checks(self) -> list[str]:
        """What is wrong with those of a launch.json is for the adapter to say."""
        checks = self.config.get("checks")
        return list(map(str, checks)) if isinstance(checks, list) else []


def job_of(arguments: Namespace) -> Job:
    options = {key: value for key, value in vars(arguments).items() if value not in (None, False)}
    job = Job({}, arguments.prints, timeout=options.get("timeout"))
    job.max_stops = options.get("max_stops")
    job.dump_folder = _folder_to_make("--dump", options["dump"]) if "dump" in options else None
    command = arguments.command
    if command == "check":
        command, options = "run", {"checks": list(CHECKS)} | options
    job.config = _configuration(command, options)
    job.config |= _outputs(job.config, options)
    files = NamedFiles(job.config)
    for text in arguments.breaks:
        _add_breakpoint(job, files, text.strip())
    for text in options.get("records", ()):
        _add_record(job, files, text.strip())
    job.writes = [*map(_data_id, options.get("writes", ()))]
    if command in ("run", "replay"):
        # debugpy slows a program down, and is of use only for a breakpoint.
        may_stop = bool(job.lines or job.functions or job.config.get("stopOnEntry"))
        defaults = {"debugPython": may_stop, "subProcess": True}
        is_remote = job.config.get("ssh") or job.config.get("target")
        job.config = ({} if is_remote else defaults) | job.config
        job.is_local_launch = not is_remote
    elif command == "attach":
        job.config["stopOnAttach"] = not (arguments.breaks or arguments.wait)
    return job


def _configuration(command: str, options: dict[str, Any]) -> Body:
    given = _from_options(options)
    keys, wanted = _SUBJECTS[command]
    command = "run" if command == "replay" else command
    saved: Body = {}
    if "config" in options:
        path = Path(options["config"])
        saved = read_configuration(path, options.get("name"))
        replaced = {*given, "console"} - {"env"}
        for group in (("program", "module", "code", "capture", "args"), ("ssh", "target")):
            replaced.update(group if given.keys() & group else ())
        saved = filled_in({k: v for k, v in saved.items() if k not in replaced}, workspace_of(path))
        _check_kind(command, saved)
        if not (saved.get("ssh") or saved.get("target")) and isinstance(saved.get("cwd", ""), str):
            is_found_beside = os.path.isabs(
                str(saved.get("program") or saved.get("coreFile") or "")
            )
            if "cwd" in saved or not (is_found_beside or command == "attach"):
                saved["cwd"] = str(workspace_of(path) / os.path.expanduser(saved.get("cwd", "")))
    elif "name" in options:
        raise UserError("--name chooses a configuration in a file. Give --config too.")
    config = saved | given | {"request": "launch" if command == "run" else "attach"}
    if "env" in given and isinstance(saved.get("env"), dict):
        config["env"] = saved["env"] | given["env"]
    is_remote = config.get("ssh") or config.get("target")
    if "cwd" in options:
        is_here = not is_remote or os.path.isdir(options["cwd"])
        config["cwd"] = os.path.abspath(options["cwd"]) if is_here else options["cwd"]
    elif command == "run" and not (saved or is_remote):
        config["cwd"] = os.getcwd()
    if given.get("program") and not is_remote:
        config["program"] = _from_here(given["program"], config.get("cwd"))
    if not any(config.get(key) for key in keys):
        raise UserError(f"{command} needs {wanted}.")
    return config


def _from_here(program: str, cwd: str | None) -> str:
    """A path on a command line starts in the shell's folder, unless only --cwd has it."""
    is_there = cwd and os.path.isfile(os.path.join(cwd, program))
    is_on_path = "/" not in program and not os.path.isfile(program) and shutil.which(program)
    if not ("/" in program or os.path.exists(program) or is_there or is_on_path):
        raise UserError(f"There is no program {program}, here or on PATH.")
    if os.path.isfile(program) or not (is_there or is_on_path):
        # It is the program's argv[0], so it stays as typed where it can.
        return program if cwd and is_same_folder(cwd, ".") else os.path.abspath(program)
    return program


def _check_kind(command: str, saved: Body) -> None:
    if request_of(saved) not in ("launch", "attach"):
        raise UserError(f'"request" must be "launch" or "attach", not "{saved["request"]}".')
    is_launch = request_of(saved) == "launch"
    meant = "core" if saved.get("coreFile") else "run" if is_launch else "attach"
    if "request" in saved and (meant == "run") != (command == "run"):
        raise UserError(f"That configuration is for `dap-cuda {meant}`.")


def _from_options(options: dict[str, Any]) -> Body:
    words = options.get("words", [])
    words = words[1:] if words[:1] == ["--"] else words
    variables, words = _leading_variables(words)
    config = (_program(words) if words else {}) | ({"env": variables} if variables else {})
    keys = {"process": "processId", "pid": "processId", "ssh": "ssh", "sysroot": "sysroot"}
    keys |= {
        "kill_after": "killAfter",
        "triton_interpreter": "tritonInterpreter",
        "checks": "checks",
        "capture_launch": "captureLaunch",
        "max_kept_mib": "maxKeptMiB",
    }
    for option, key in keys.items():
        if option in options:
            config[key] = options[option]
    for option, key in (("file", "coreFile"), ("log", "logFile"), ("captured", "capture")):
        if option in options:
            config[key] = os.path.abspath(options[option])
    if "server" in options:
        config["target"] = {"command": options["server"]}
    if "remote" in options:
        host, colon, port = options["remote"].rpartition(":")
        if not colon:
            raise UserError(f"--remote takes HOST:PORT, not {options['remote']}.")
        config["target"] = {"host": host or "localhost", "port": port}
    if options["source_map"]:
        config["sourceMap"] = dict(map(_folder_pair, options["source_map"]))
    return config | (_ranks(options["ranks"]) if "ranks" in options else {})


def _leading_variables(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """From `[env] NAME=VALUE... PROGRAM`, so that the program is known for what it is."""
    rest = words[1:] if words[:1] in (["env"], ["/usr/bin/env"]) else words
    settings = list(takewhile(_SETTING.match, rest))
    rest = rest[len(settings) :]
    if not rest or rest[0].startswith("-"):
        return {}, words
    return {name: value for name, _, value in (each.partition("=") for each in settings)}, rest


def _program(words: list[str]) -> Body:
    as_typed = {"program": words[0], "args": words[1:]}
    if not _PYTHON.fullmatch(os.path.basename(words[0])):
        return as_typed
    python = [os.path.abspath(words[0]) if os.path.isfile(words[0]) else words[0]]
    rest = words[1:]
    while rest and rest[0].startswith("-") and rest[0] != "-":
        option, *rest = rest
        if option == "--":
            break
        if option == "--check-hash-based-pycs":
            python, rest = [*python, option, *rest[:1]], rest[1:]
        elif found := _PYTHON_OPTION.fullmatch(option):
            value, *rest = [found["value"], *rest] if found["value"] else rest or [""]
            python += [f"-{found['flags']}"] * bool(found["flags"])
            if key := {"m": "module", "c": "code"}.get(found["letter"]):
                return {"python": python, key: value, "args": rest} if value else as_typed
            python += [f"-{found['letter']}", value]
        else:
            python.append(option)
    if rest[:1] in ([], ["-"]):
        return as_typed
    return {"python": python, "program": rest[0], "args": rest[1:]}


def _folder_pair(text: str) -> tuple[str, str]:
    there, _, here = text.partition("=")
    if not (there and os.path.isdir(here)):
        raise UserError(f"--source-map takes THERE=HERE, where HERE is a folder, not {text}.")
    return there, os.path.abspath(here)


def _ranks(text: str) -> Body:
    if text == "none":
        return {"subProcess": False}
    if not re.fullmatch(r"\d{1,9}(,\d{1,9})*", text):
        raise UserError(f"--ranks takes numbers such as 0,3, or `none`, not {text}.")
    return {"subProcess": True, "ranks": [int(each) for each in text.split(",")]}


def _add_breakpoint(job: Job, files: NamedFiles, text: str) -> None:
    found = _BREAK.fullmatch(text) or _BREAK_ON_NAME.fullmatch(text)
    if not found or text.isdecimal():
        raise UserError(
            f"--break takes FILE:LINE or a function, and then any `if COND`, not {text}."
        )
    condition = {"condition": found["condition"]} if found["condition"] else {}
    if found.re is _BREAK_ON_NAME:
        job.functions.append({"name": found["name"], **condition})
        return
    path = files.find("--break", found["file"], line := int(found["line"]))
    job.lines.setdefault(path, []).append({"line": line, **condition})


def _add_record(job: Job, files: NamedFiles, text: str) -> None:
    if not (found := _RECORD.fullmatch(text)):
        raise UserError(f"--record takes 'FILE:LINE EXPR; EXPR', not {text}.")
    path = files.find("--record", found["file"], line := int(found["line"]))
    # The values of one pass belong in one row.
    if known := next((each for each in job.logpoints.get(path, ()) if each["line"] == line), None):
        known["logMessage"] += f"; {found['values']}"
    else:
        logpoint = {"line": line, "logMessage": f"record: {found['values']}"}
        job.lines.setdefault(path, []).append(logpoint)


def _data_id(text: str) -> str:
    if not _WRITE.fullmatch(text := text.strip()):
        raise UserError(f"--break-write takes KERNEL:ARG[INDEX], such as scale:x[7], not {text}.")
    return text


def _outputs(config: Body, options: dict[str, Any]) -> Body:
    """The keys that --out stands for."""
    uses = {
        "captureTo": config.get("captureLaunch"),
        "recordTo": options.get("records"),
        "resultsTo": config.get("capture"),
    }
    if "out" not in options:
        for key, option in (("captureTo", "--capture"), ("recordTo", "--record")):
            if uses[key] and not config.get(key):
                raise UserError(f"{option} needs a folder. Give --out DIR too.")
        return {}
    if not any(uses.values()):
        raise UserError("--out is the folder for --capture or --record. Give one of them too.")
    folder = _folder_to_make("--out", options["out"])
    return {key: folder for key, use in uses.items() if use}


def _folder_to_make(option: str, path: str) -> str:
    """Checked now, as the fault may be hours away."""
    existing = next(filter(Path.exists, [Path(path).absolute(), *Path(path).absolute().parents]))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise UserError(
            f"{option} cannot make {path}: {existing} is no folder that you can write in."
        )
    return os.path.abspath(path)
