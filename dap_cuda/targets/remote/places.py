"""A configuration's paths, which may be this machine's or the server's, on both sides."""

import os

from dap_cuda.errors import UserError
from dap_cuda.jit.cache import CACHES_OFF
from dap_cuda.protocol.config import Config, LaunchConfig, split_words
from dap_cuda.sources.paths import rebase
from dap_cuda.targets.command_line import check_subject, python_subject, python_words
from dap_cuda.targets.environment import environment_changes


class Places:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._to_here = list(config.source_map.items())
        self._to_there = [(here, there) for there, here in self._to_here]
        given = config.cwd or (os.path.dirname(config.program) * os.path.isabs(config.program))
        self.remote_cwd = self.there(given)
        known = filter(os.path.isdir, [self.here(given), *config.source_map.values()])
        self.cwd = os.path.abspath(next(known, os.getcwd()))
        self.program = config.program and os.path.join(self.cwd, self.here(config.program))

    def here(self, path: str) -> str:
        return path if os.path.exists(path) else _moved(path, self._to_here)

    def there(self, path: str) -> str:
        return _moved(path, self._to_there)

    def command_line(self, config: LaunchConfig) -> list[str]:
        check_subject(config)
        arguments = split_words(config.args, "args")
        program = _from_home(self.there(config.program))
        if not program or config.python or program.endswith(".py"):
            python, *options = python_words(config) or ["python3"]
            subject = python_subject(config, program)
            return [_from_home(self.there(python)), *options, *subject, *arguments]
        return [program if "/" in program else f"./{program}", *arguments]

    def environment(self) -> dict[str, str | None]:
        """Only the changes: the rest is the server's own."""
        config = self._config
        # The output is a pipe there, and a buffer would hold it back past a breakpoint.
        changes: dict[str, str | None] = {"PYTHONUNBUFFERED": "1"}
        if config.debug_info != "off" and not config.no_debug:
            changes.update(CACHES_OFF.values())
        if isinstance(config, LaunchConfig):
            changes |= environment_changes(config, self.cwd)
        return changes


def _moved(path: str, pairs: list[tuple[str, str]]) -> str:
    longest_first = sorted(pairs, key=lambda pair: -len(pair[0]))
    return next(filter(None, (rebase(path, old, new) for old, new in longest_first)), path)


def _from_home(path: str) -> str:
    if path.startswith("~"):
        raise UserError(f"The server does not expand the ~ in {path}. Write the whole path.")
    return path
