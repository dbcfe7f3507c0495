"""Applying a configuration to cuda-gdb."""

import asyncio

from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.listings import Listings
from dap_cuda.gdb.locate import find_debugger, tool_path
from dap_cuda.gdb.process import GdbGone
from dap_cuda.gdb.versions import Version, why_too_old
from dap_cuda.protocol.config import Config, split_words
from dap_cuda.session.editor import Editor
from dap_cuda.targets.base import Target

API_ERRORS = "apiErrors"
KERNEL_LAUNCH = "kernelLaunch"


async def start_debugger(
    gdb: Gdb, config: Config, target: Target, listings: Listings, editor: Editor
) -> None:
    path = await asyncio.to_thread(find_debugger, config.debugger_path or config.mi_debugger_path)
    arguments = split_words(config.debugger_args or config.mi_debugger_args, "debuggerArgs")
    # Before any argument can attach, and so load libraries.
    if config.sysroot:
        arguments = [*arguments, "-iex", f"set sysroot {config.sysroot}"]
    if folders := config.additional_so_lib_search_path:
        arguments = [*arguments, "-iex", f"set solib-search-path {folders.replace(';', ':')}"]
    environment = {**target.debugger_environment, "PATH": listings.install(tool_path(path))}
    arguments = arguments + target.debugger_arguments
    await gdb.start(path, arguments, target.cwd, environment, target.enter_session)
    target.guard(gdb)
    if refusal := why_too_old(path, Version.parse(await gdb.version())):
        raise UserError(refusal)
    await gdb.configure()
    await run_commands(gdb, config.init_commands, "initCommands", editor)


async def run_commands(gdb: Gdb, commands: list[str], key: str, editor: Editor) -> None:
    for command in commands:
        try:
            reply = await gdb.user_command(command)
        except GdbGone:
            raise
        except UserError as error:
            raise UserError(f'`{command}` in "{key}" failed: {error}') from None
        if reply.console:
            editor.say(reply.console.rstrip("\n"))


class ExceptionFilters:
    """A filter is on when the editor or the configuration asks for it."""

    def __init__(self, gdb: Gdb, config: Config, is_live: bool) -> None:
        self._gdb = gdb
        self._config = config
        self._is_live = is_live
        self._on_api_error = "hide"
        # Whether cuda-gdb stops at each launch, and whether that is for the user to see.
        self.stops_at_launch = self.shows_launches = False

    async def apply(self, filters: set[str], awaits_launch: bool) -> None:
        if not self._is_live or self._config.no_debug:
            return
        on_api_error = "stop" if API_ERRORS in filters else self._config.on_api_error
        if on_api_error != self._on_api_error:
            self._on_api_error = on_api_error
            await self._gdb.send(f"-gdb-set cuda api_failures {on_api_error}")
        self.shows_launches = KERNEL_LAUNCH in filters or self._config.break_on_launch
        if (self.shows_launches or awaits_launch) != self.stops_at_launch:
            self.stops_at_launch = not self.stops_at_launch
            await self._gdb.stop_on_kernel_launch(self.stops_at_launch)
