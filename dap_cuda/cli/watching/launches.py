"""Reads the log that `shim/launches.c` keeps."""

import itertools
import re
import struct

from dap_cuda.agent.watch_format import LAUNCHES, LAUNCHES_KEPT, SITES
from dap_cuda.cli.watching.agent_files import AgentFiles, parse_stack
from dap_cuda.cuda.names import bare_name, plain_name
from dap_cuda.protocol.report import Frame, Launch
from dap_cuda.ranks.merging import is_users

MOST_LISTED = 16
_LOG = struct.Struct(f"<Q{LAUNCHES_KEPT}I")
_SITE = re.compile(r"^#(\d+) (.*)\n((?:[^#\n].*\n)*)", re.MULTILINE)


class LaunchLog:
    def __init__(self, files: AgentFiles, pid: int) -> None:
        self._sites = files.path(SITES, pid)
        try:
            self.count, *ring = _LOG.unpack(files.path(LAUNCHES, pid).read_bytes())
        except (OSError, struct.error):
            self.count, ring = 0, []
        kept = range(self.count - 1, max(self.count - LAUNCHES_KEPT, 0) - 1, -1)
        self._latest = [ring[each % LAUNCHES_KEPT] for each in kept]

    def read(self) -> list[tuple[str, Frame | None]]:
        """Each kernel, and the user's frame that launched it. The latest is first."""
        wanted = set(self._latest)
        text = self._sites.read_text("ascii", "replace") if wanted else ""
        sites = {
            int(site): (plain_name(name), next(filter(is_users, parse_stack(stack)), None))
            for site, name, stack in _SITE.findall(text)
            if int(site) in wanted
        }
        return [sites.get(each, ("", None)) for each in self._latest]


def listed(launches: list[tuple[str, Frame | None]]) -> list[Launch]:
    return [
        Launch(
            name or "<unknown>", at.path if at else None, at.line if at else None, len(list(same))
        )
        for (name, at), same in itertools.islice(itertools.groupby(launches), MOST_LISTED)
    ]


def places_of(kernel: str, launches: list[tuple[str, Frame | None]]) -> list[Frame | None]:
    """Where a kernel may have been launched. An unnamed launch or a graph may have been it too."""
    name = bare_name(kernel)
    places: list[Frame | None] = []
    for each, place in launches:
        if each in (name, "", "<graph>") and place not in places:
            places.append(place)
    return places
