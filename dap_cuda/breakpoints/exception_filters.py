"""The exception filters that are settings of cuda-gdb's."""

from dap_cuda.gdb.commands import Gdb
from dap_cuda.protocol.config import CHECKS, Check, Config

API_ERRORS = "apiErrors"
KERNEL_LAUNCH = "kernelLaunch"


def checks_of(config: Config, filters: set[str]) -> set[Check]:
    return {each for each in CHECKS if each in filters or each in config.checks}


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
