"""The executable and arguments that a launch configuration means."""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Mapping

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import run_probe
from dap_cuda.protocol.config import LaunchConfig, split_words

_PROBE_SECONDS = 20
_LONGEST_SHEBANG = 4096


def find_program(config: LaunchConfig, cwd: str, env: Mapping[str, str]) -> str:
    """The absolute path of "program", or of its `__main__.py`. It is "" for a module or code."""
    check_subject(config)
    if not config.program:
        return ""
    path = os.path.abspath(os.path.join(cwd, os.path.expanduser(config.program)))
    if os.path.isfile(path):
        return path
    if os.path.isfile(main := os.path.join(path, "__main__.py")):
        return main
    if found := shutil.which(config.program, path=env.get("PATH")):
        return os.path.abspath(found)
    problem = "is a folder" if os.path.isdir(path) else "does not exist"
    raise UserError(f'The program {path} {problem}. Check "program", or build it first.')


def check_subject(config: LaunchConfig) -> None:
    if sum(map(bool, [config.program, config.module, config.code])) != 1:
        raise UserError(
            'A launch configuration needs either "program" (an executable or a .py file) or '
            '"module" or "code", and only one of them.'
        )


def python_subject(config: LaunchConfig, program: str) -> list[str]:
    if program:
        return [program]
    return ["-m", config.module] if config.module else ["-c", config.code]


def is_python(config: LaunchConfig, program: str) -> bool:
    if not program or program.endswith(".py"):
        return True
    if is_elf(program):
        return False
    return bool(config.python) or _names_python(_shebang(program))


def python_words(config: LaunchConfig) -> list[str]:
    return list(filter(None, [config.python])) if isinstance(config.python, str) else config.python


def reads_python_path(config: LaunchConfig) -> bool:
    """Whether the interpreter's options let it load a `sitecustomize` from PYTHONPATH."""
    options = python_words(config)[1:]
    return not any(re.fullmatch(r"-[a-zBOP]*[EIS][A-Za-z]*", each) for each in options)


async def command_line(
    config: LaunchConfig, program: str, cwd: str, env: Mapping[str, str]
) -> tuple[str, list[str]]:
    """The executable, and its arguments from argv[0] on."""
    arguments = split_words(config.args, "args")
    shebang = _shebang(program) if program and not program.endswith(".py") else []
    typed = os.path.expanduser(config.program)
    # An interpreter does not search PATH, and takes a leading dash for an option.
    place = os.path.abspath(os.path.join(cwd, typed))
    is_found = typed and place in (program, os.path.dirname(program)) and typed[0] != "-"
    script = typed if is_found else program
    if is_python(config, program):
        named = python_words(config) or shebang or [""]
        interpreter = await _real_interpreter(_find_interpreter(named[0], cwd, env), cwd, env)
        return interpreter, [interpreter, *named[1:], *python_subject(config, script), *arguments]
    if shebang:
        if not (interpreter_path := shutil.which(shebang[0], path=env.get("PATH"))):
            raise UserError(f"{program} asks for {shebang[0]}, which was not found.")
        return os.path.abspath(interpreter_path), [*shebang, script, *arguments]
    if not is_elf(program):
        raise UserError(
            f"{program} is neither an executable binary nor a script. For a source file, name "
            'the program built from it; for Python with another suffix than .py, set "python".'
        )
    if not os.access(program, os.X_OK):
        raise UserError(f"{program} is not executable. Run `chmod +x` on it.")
    return program, [typed, *arguments]


def _shebang(path: str) -> list[str]:
    """The interpreter that a script's first line names, and its options."""
    first = _head(path).partition(b"\n")[0]
    words = os.fsdecode(first[2:]).split() if first.startswith(b"#!") else []
    if words and os.path.basename(words[0]) == "env":
        words = words[2:] if words[1:2] == ["-S"] else words[1:]
    return words


def _names_python(words: list[str]) -> bool:
    return bool(words) and os.path.basename(words[0]).startswith("python")


def _find_interpreter(named: str, cwd: str, env: Mapping[str, str]) -> str:
    if named:
        name = os.path.join(cwd, os.path.expanduser(named)) if "/" in named else named
        if found := shutil.which(name, path=env.get("PATH")):
            return os.path.abspath(found)
        raise UserError(f'The Python interpreter {named} was not found. Check "python".')
    candidates = (shutil.which(name, path=env.get("PATH")) for name in usual_interpreters(cwd, env))
    return os.path.abspath(next(filter(None, candidates), sys.executable))


def usual_interpreters(cwd: str, env: Mapping[str, str]) -> list[str]:
    environments = [env.get("VIRTUAL_ENV"), os.path.join(cwd, ".venv"), env.get("CONDA_PREFIX")]
    return [*(os.path.join(each, "bin", "python") for each in environments if each), "python3"]


async def _real_interpreter(path: str, cwd: str, env: Mapping[str, str]) -> str:
    """cuda-gdb cannot start a shell script, which is what pyenv and others put on PATH."""
    if is_elf(path):
        return path
    probe = [path, "-c", "import sys; print(sys.executable)"]
    said, reason = await asyncio.to_thread(run_probe, probe, _PROBE_SECONDS, cwd=cwd, env=env)
    real = said.rpartition("\n")[2]
    if not (os.path.isfile(real) and is_elf(real)):
        raise UserError(f'{path} does not start Python. Check "python". {reason}'.strip())
    return real


def is_elf(path: str) -> bool:
    return _head(path).startswith(b"\x7fELF")


def _head(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(_LONGEST_SHEBANG)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
