"""Where conda-forge is, by the user's configuration of conda or mamba."""

import os
from pathlib import Path

import msgspec
import yaml

from dap_cuda.errors import UserError

NAME = "conda-forge"
_FILES = (".condarc", "condarc", "condarc.d/*.y*ml", ".mambarc")


class _Settings(msgspec.Struct):
    channels: list[str] | None = None
    mirrored_channels: dict[str, list[str]] | None = None
    custom_channels: dict[str, str] | None = None
    channel_alias: str | None = None


def conda_forge() -> str:
    """The URL of a mirror, or else the channel's name."""
    listed = os.environ.get("CONDA_CHANNELS", "").replace(",", " ").split()
    layers = [_Settings(listed, channel_alias=os.environ.get("CONDA_CHANNEL_ALIAS"))]
    layers += map(_read, reversed(_files()))
    urls = [url.rstrip("/") for each in layers for url in each.channels or ()]
    urls = [url for url in urls if url.endswith(f"/{NAME}")]
    urls += [url for each in layers for url in (each.mirrored_channels or {}).get(NAME, ())]
    roots = [(each.custom_channels or {}).get(NAME) for each in layers]
    roots += [each.channel_alias for each in layers]
    urls += [f"{root.rstrip('/')}/{NAME}" for root in roots if root]
    return os.path.expandvars(urls[0]) if urls else NAME


def _files() -> list[Path]:
    """In conda's order, where a later one wins."""
    env, home = os.environ.get, Path.home()
    base = Path(program).parent.parent if (program := env("CONDA_EXE")) else None
    config = Path(env("XDG_CONFIG_HOME") or home / ".config", "conda")
    folders = ["/etc/conda", "/var/lib/conda", base, env("MAMBA_ROOT_PREFIX"), config]
    folders += [home / ".conda", home, env("CONDA_PREFIX")]
    paths = [
        path
        for folder in filter(None, folders)
        for pattern in _FILES
        for path in sorted(Path(folder).glob(pattern))
    ]
    paths += [Path(name).expanduser() for name in map(env, ("CONDARC", "MAMBARC")) if name]
    return [path for path in paths if path.is_file()]


def _read(path: Path) -> _Settings:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _Settings)
    except (OSError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise UserError(f"Cannot read conda's settings in {path}: {error}") from None
