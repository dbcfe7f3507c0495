"""Installs cuda-gdb and its disassemblers from conda-forge."""

from pathlib import Path

from dap_cuda.errors import UserError


async def install(prefix: Path, version: str, show_progress: bool) -> list[str]:
    """Returns the CUDA packages installed, as "name version"."""
    import rattler

    specs = [f"cuda-gdb {version}", "cuda-cuobjdump", "cuda-nvdisasm"]
    try:
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, target_prefix=prefix, show_progress=show_progress)
    except Exception as error:  # rattler's errors share no narrower base class
        fix = "Check the network and proxy settings"
        if "No candidates" in str(error):
            fix = "Choose another --gdb-version"
        raise UserError(
            f"Could not install cuda-gdb {version} from conda-forge: {error}\n"
            f"{fix}, or install the CUDA Toolkit instead."
        ) from error
    names = ((record.name.normalized, record.version) for record in records)
    return sorted(f"{name} {number}" for name, number in names if name.startswith("cuda-"))
