import pytest


@pytest.fixture(scope="session")
def grid(build):
    return build("nvcc", "grid.cu", "-arch=native", "-g", "-G")


@pytest.fixture(scope="session")
def optimised_grid(build):
    return build("nvcc", "grid.cu", "-arch=native", "-g")


@pytest.fixture(scope="session")
def waits(build):
    return build("nvcc", "waits.cu", "-arch=native", "-g", "-G")


@pytest.fixture(scope="session")
def optimised_waits(build):
    return build("nvcc", "waits.cu", "-arch=native", "-g", "-lineinfo")


@pytest.fixture(scope="session")
def hang(build):
    return build("nvcc", "hang.cu", "-arch=native", "-g", "-G")


@pytest.fixture(scope="session")
def busy_host(build):
    return build("nvcc", "busy_host.cu", "-arch=native", "-g", "-G", "-ldl")
