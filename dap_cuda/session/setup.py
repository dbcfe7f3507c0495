"""Applying a configuration to cuda-gdb."""

import asyncio

from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.listings import Listings
from dap_cuda.gdb.locate import find_debugger, tool_path
from dap_cuda.gdb.process import GdbGone
from dap_cuda.gdb.versions import Version, why_too_old
from dap_cuda.protocol.config import Config, split_words
from dap_cuda.targets.base import Target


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
