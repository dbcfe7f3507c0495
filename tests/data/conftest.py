"""These tests run twice: on a core dump, and live at the same line."""

import functools

import pytest

from tests.data.programs import ARRAYS, FOLDER, STATE, TYPES
from tests.support import DUMPS, python_config


@pytest.fixture(params=["dump", pytest.param("live", marks=pytest.mark.gpu)])
def is_live(request):
    return request.param == "live"


@pytest.fixture(scope="session")
def nvcc(build):
    @functools.cache
    def built(source, is_optimised=False):
        flags = ["-lineinfo"] if is_optimised else ["-g", "-G"]
        return build("nvcc", source.path, "-arch=native", "-w", *flags)

    return built


@pytest.fixture
def stop_in(dap, is_live, nvcc):
    async def stop(name):
        source, line = {
            "lanes": (STATE, STATE.meet),
            "memory": (STATE, STATE.memory),
            "types": (TYPES, TYPES.portable),
            "cupy": (ARRAYS, ARRAYS.cupy),
            "numba": (ARRAYS, ARRAYS.numba),
        }[name]
        if not is_live:
            await dap.start({"coreFile": str(DUMPS / f"{name}.nvcudmp.xz"), "cwd": FOLDER})
        elif source is ARRAYS:
            pytest.importorskip(name)
            await dap.start(python_config(ARRAYS, name), {source.path: [line]})
        else:
            arguments = [name] if source is STATE else []
            await dap.start({"program": nvcc(source), "args": arguments}, {source.path: [line]})
        await dap.halt()
        if is_live and source is TYPES:
            await dap.go()  # The host runs that line first.
        await dap.focus(thread=[0])
        return dap

    return stop
