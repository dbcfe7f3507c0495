"""In a replay, a probed Triton kernel still names the files where they were at its capture."""

from dataclasses import dataclass

from dap_cuda.cuda.programs import Programs
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.launches.following import Hook


@dataclass
class MovedProbes(Hook):
    programs: Programs
    paths: SourcePaths

    async def sync(self) -> None:
        for site in (site for each in self.programs.builds for site in each.layout.sites):
            site.path = self.paths.find_exactly(site.path) or site.path
