import pytest

from tests.gpu.conftest import grid
from tests.host.conftest import mixed, python

__all__ = ["grid", "mixed", "python"]


@pytest.fixture(scope="session")
def laps(build):
    return build("cc", "laps.c", "-g", "-O0", "-pthread")
