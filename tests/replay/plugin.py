"""A test that is marked `recorded` runs twice: live, as a GPU test, and as a replay."""

import re
import shutil
import sys

import pytest

from tests.replay import recording

_PASSED = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="record the GPU tests that are replayed")


def pytest_generate_tests(metafunc):
    marks = {each.name for each in metafunc.definition.iter_markers()}
    if "recorded" in marks and "gpu" not in marks and "dap" in metafunc.fixturenames:
        variants = [
            pytest.param(each, marks=getattr(pytest.mark, each)) for each in ("gpu", "replay")
        ]
        metafunc.parametrize("tape", variants, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.when == "call":
        item.stash[_PASSED] = report.passed
    return report


def adapter_command(mode, file, test_folder):
    # Not `-m`, as the adapter's working folder is not sure to be the checkout.
    start = f"import runpy, sys; sys.path.insert(0, {str(recording.ROOT)!r})"
    code = f"{start}; runpy.run_module('tests.replay.adapter', run_name='__main__')"
    return [sys.executable, "-c", code, mode, str(file), str(test_folder)]


@pytest.fixture
def tape(request, tmp_path):
    """The command that starts the adapter, if it is to record or to replay."""
    variant, kept = _variant(request.node), _file_of(request.node)
    if variant == "replay":
        if not kept.exists():
            pytest.skip(f"has no recording; {recording.RECORD} makes one")
        yield adapter_command("replay", kept, tmp_path)
        assert not (problem := (tmp_path / "replay.txt").read_text()), problem
    elif variant == "gpu" and request.config.getoption("--record"):
        yield adapter_command("record", fresh := tmp_path / "recording", tmp_path)
        if request.node.stash.get(_PASSED, False):
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(fresh, kept)
    else:
        yield None


def _variant(item):
    return getattr(item, "callspec", None) and item.callspec.params.get("tape")


def _file_of(item):
    name = re.sub(r"\b(?:gpu|replay)\b", "", item.name.removeprefix("test_"))
    name = re.sub(r"\W+", "-", name).strip("-")
    return recording.FOLDER / item.path.stem.removeprefix("test_") / f"{name}.xz"
