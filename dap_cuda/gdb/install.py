"""Installs cuda-gdb, its disassemblers and compute-sanitizer from conda-forge."""

import re
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.gdb.channel import conda_forge


async def install(prefix: Path, version: str, show_progress: bool) -> list[str]:
    """Returns the CUDA packages installed, as "name version"."""
    import rattler
    from rattler.exceptions import SolverError

    specs = [f"cuda-gdb {version}", "cuda-cuobjdump", "cuda-nvdisasm", "cuda-sanitizer-api"]
    # For ptxas, which assembles the kernels that get checks.
    specs += ["cuda-nvcc-tools"]
    channel = conda_forge()
    try:
        found = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
        # The version has been chosen, and one for a dump or a server need not suit this driver.
        machine = [each for each in found if each.into_generic().name.normalized != "__cuda"]
        # It has pixi's mirrors, proxies and certificates.
        config = rattler.Config.load_from_default_locations("pixi")
        gateway = rattler.Gateway.from_config(config)
        records = await rattler.solve([channel], specs, gateway, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=show_progress, config=config)
    except Exception as error:  # rattler's errors share no narrower base class
        fix = "Check the network and proxy settings"
        if isinstance(error, SolverError):
            fix = "Choose another --gdb-version"
        text = f"Could not install cuda-gdb {version} from {channel}: {error}"
        raise UserError(
            f"{_without_secrets(text)}\n{fix}, or install the CUDA Toolkit instead."
        ) from error
    names = ((record.name.normalized, record.version) for record in records)
    return sorted(f"{name} {number}" for name, number in names if name.startswith("cuda-"))


def _without_secrets(text: str) -> str:
    """A mirror's URL can hold a password, or a token after /t/."""
    return re.sub(r"(?<=://)[^/\s]+(?=@)|(?<=/t/)[^/\s]+", "***", text)
