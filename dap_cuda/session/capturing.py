"""Builds what captures a launch."""

import os
from pathlib import Path

from dap_cuda.captures.format import wanted_launch
from dap_cuda.debuginfo.places import Places
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.launches.awaited_capture import AwaitedCapture
from dap_cuda.launches.capturing import Capturing
from dap_cuda.launches.moved_probes import MovedProbes
from dap_cuda.protocol.config import AttachConfig, LaunchConfig
from dap_cuda.session.launching import Launching


def captures_of(
    launching: Launching, config: LaunchConfig | AttachConfig, places: Places, paths: SourcePaths
) -> Capturing:
    capturing = Capturing(
        gdb=launching.gdb,
        target=launching.target,
        shim=launching.shim,
        swaps=launching.swaps,
        keeping=launching.keeping,
        kernels=launching.kernels,
        programs=launching.programs,
        places=places,
        paths=paths,
        folder=launching.modules.folder,
    )
    hooks = launching.launches.hooks
    if config.capture_launch:
        name, number = wanted_launch(config.capture_launch)
        place = Path(launching.target.cwd, os.path.expanduser(config.capture_to))
        is_alone = not (launching.target.has_caller or launching.target.is_worker)
        hooks.append(AwaitedCapture(capturing, launching.editor, name, number, place, is_alone))
    if isinstance(config, LaunchConfig) and config.capture:
        hooks.append(MovedProbes(launching.programs, paths))
    return capturing
