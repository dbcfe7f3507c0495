"""How a configuration says to reach its server."""

import os
import re
import shlex
from dataclasses import dataclass

from dap_cuda.errors import UserError
from dap_cuda.protocol.config import Config, split_words, whole_number

SERVER = "cuda-gdbserver"
_ON_STDIO = [SERVER, "--once", "--multi", "-"]
# A command that ssh runs has none of the PATH that a login sets up.
_USUAL_FOLDERS = (
    '"$CUDA_HOME"/bin',
    '"$CONDA_PREFIX"/bin',
    "/usr/local/cuda/bin",
    "/usr/local/cuda-*/bin",
    "/opt/cuda/bin",
    '"$HOME"/.local/share/dap-cuda/toolchain/bin',
)
# Stands in a command for cuda-gdb's version. No user's word can have a NUL.
_VERSION = "\0"
_KEEPALIVES = 4
_CONTAINER_TOOLS = ("docker", "podman", "nerdctl", "kubectl", "oc")
_SSH_OPTION_WITH_VALUE = re.compile(r"-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]")


@dataclass(frozen=True)
class Route:
    """Either a command or an address. `name` is for messages."""

    name: str
    command: tuple[str, ...] = ()
    address: tuple[str, int] | None = None
    # Starts `sh` beside the server, where doing so is known to be harmless.
    shell: tuple[str, ...] = ()
    is_ssh: bool = False

    def command_for(self, version: str) -> list[str]:
        return [shlex.quote(version) if word == _VERSION else word for word in self.command]


def route_of(config: Config) -> Route:
    if config.ssh and config.target:
        raise UserError('Give either "ssh", which starts a server, or "target", and not both.')
    if config.target is None:
        return _over_ssh(config)
    command = split_words(config.target.command, "target.command")
    if bool(command) == (config.target.port != ""):
        raise UserError('"target" needs either "command", or "host" and "port".')
    if command:
        name, shell = f"`{shlex.join(command)}`", _shell_beside(command)
        step, server = command[: -len(_ON_STDIO)], command[-len(_ON_STDIO) :]
        if _is_overlapping_step(step) and server == _ON_STDIO:
            command = [*step, "sh", "-c", _starting_server(config), "sh", _VERSION]
        return Route(name, tuple(command), shell=shell)
    host = config.target.host.strip("[]")
    port = whole_number(config.target.port, "target.port", 65535)
    return Route(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", address=(host, port))


def _over_ssh(config: Config) -> Route:
    if config.ssh.startswith("-") or len(config.ssh.split()) != 1:
        raise UserError(
            '"ssh" must be [user@]host, or a name from ssh\'s config. Options go in "sshArgs".'
        )
    seconds = int(config.remote_timeout)
    options = {
        "ServerAliveInterval": max(seconds // _KEEPALIVES, 1),
        "ServerAliveCountMax": _KEEPALIVES - 1,
        "ClearAllForwardings": "yes",
        "RemoteCommand": "none",
    }
    # ssh keeps the first value that it is given for an option.
    ssh = ["ssh", *split_words(config.ssh_args, "sshArgs"), "-T"]
    ssh += [*(f"-o{name}={value}" for name, value in options.items()), "--", config.ssh]
    # The login shell may not be a POSIX one.
    command = (*ssh, f"exec sh -c {shlex.quote(_starting_server(config))}", "sh", _VERSION)
    return Route(config.ssh, command, shell=(*ssh, "exec sh"), is_ssh=True)


def _starting_server(config: Config) -> str:
    """A script. It prefers a server of the version that is its argument."""
    candidates = [f"{folder}/{SERVER}" for folder in _USUAL_FOLDERS]
    candidates = [_remote_word(config.server_path)] if config.server_path else [SERVER, *candidates]
    missing = f'{config.server_path or SERVER} was not found there. Check "serverPath".'
    return (
        f'b=; for s in {" ".join(candidates)}; do command -v "$s" >/dev/null || continue; '
        'b=${b:-$s}; "$s" --version </dev/null | grep -qF "$1 release" && b=$s && break; '
        'done 2>/dev/null; [ -n "$b" ] && exec "$b" --once --multi -; '
        f"echo {shlex.quote(missing)} >&2"
    )


def _remote_word(path: str) -> str:
    return '"$HOME"' + shlex.quote(path[1:]) if path.startswith("~/") else shlex.quote(path)


def _shell_beside(command: list[str]) -> tuple[str, ...]:
    """Not for the likes of a plain `srun` and `docker run`, which would start a second job."""
    names = [os.path.basename(next(iter(word.split()), "")) for word in command]
    if SERVER not in names:
        return ()
    prefix = command[: names.index(SERVER)]
    rest = _past_ssh(prefix) if names[0] == "ssh" else prefix
    rest = rest[1:] if rest[:1] == ["sudo"] else rest
    is_exec = rest and os.path.basename(rest[0]) in _CONTAINER_TOOLS and "exec" in rest
    is_harmless = not rest or (is_exec and "run" not in rest) or _is_overlapping_step(rest)
    return (*prefix, "sh") if is_harmless else ()


def _is_overlapping_step(words: list[str]) -> bool:
    """Whether this is `srun` for a job that exists, and takes nothing from its other steps."""
    options = {word.partition("=")[0] for word in words[1:]}
    is_srun = words[:1] == ["srun"] and all(each.startswith("-") for each in options)
    return is_srun and options >= {"--jobid", "--overlap"}


def _past_ssh(words: list[str]) -> list[str]:
    """The command that ssh is given."""
    rest = words[1:]
    while rest and rest[0].startswith("-"):
        rest = rest[2:] if _SSH_OPTION_WITH_VALUE.fullmatch(rest[0]) else rest[1:]
    return rest[1:]
