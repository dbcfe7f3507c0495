import os
from pathlib import Path

import pytest

from dap_cuda.jit import cache
from dap_cuda.jit.cache import BuildCache, Recordings, read_recording
from dap_cuda.sources.naming import program_name

VARIABLE = "TORCH_EXTENSIONS_DIR"


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    caches = []

    def open_cache(cwd):
        caches.append(BuildCache(tmp_path / f"run{len(caches)}", cwd, "full"))
        return caches[-1], Path(caches[-1].open()[VARIABLE][0])

    yield open_cache
    for each in caches:
        each.close()


def test_next_run_gets_the_same_folder_without_a_dead_builds_lock(opened):
    first, folder = opened("/a")
    (folder / "extension").mkdir()
    (folder / "extension" / "lock").touch()
    assert opened("/a")[1] != folder
    assert (folder / "extension" / "lock").exists()
    first.close()
    assert opened("/a")[1] == folder
    assert not (folder / "extension" / "lock").exists()


def test_oldest_builds_go_first_unless_they_are_in_use(opened, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BUILD_BYTES", 250_000)
    runs = [opened(f"/{n}") for n in range(4)]
    for age, (_, folder) in enumerate(runs):
        (folder / "binary").write_bytes(bytes(100_000))
        os.utime(folder.parent, (age, age))
    for run, _ in runs[1:]:
        run.close()
    assert [folder.exists() for _, folder in runs] == [True, False, True, True]


def test_recordings_are_bounded_and_checked(opened, monkeypatch):
    monkeypatch.setattr(cache, "MAX_TEXT_BYTES", 250_000)
    recordings, texts = Recordings(), [each * 100_000 for each in "abc"]
    for text in (*texts, texts[0]):
        recordings.save(text)
    recordings.prune()
    paths = [recordings.folder / program_name(text) for text in texts]
    assert list(map(read_recording, paths)) == [texts[0], None, texts[2]]
    paths[0].write_text("damaged")
    assert read_recording(paths[0]) is None


def test_home_that_cannot_be_written_means_no_cache(opened, tmp_path):
    (tmp_path / "home").touch()
    assert opened("/a")[1].is_relative_to(tmp_path / "run0")
    Recordings().save("text")
    assert (tmp_path / "home").is_file()


def test_checksums_are_bounded(opened, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CHECKSUM_BYTES", 250_000)
    (folder := cache.cache_home() / "v1" / "checksums").mkdir(parents=True)
    for age, name in enumerate("abc"):
        (folder / name).write_bytes(bytes(100_000))
        os.utime(folder / name, (100 - age, 0))
    opened("/a")[0].close()
    assert sorted(os.listdir(folder)) == ["a", "b"]


def test_the_ranks_of_a_watched_job_share_a_folder_that_is_not_pruned(
    opened, tmp_path, monkeypatch
):
    monkeypatch.setattr(cache, "MAX_BUILD_BYTES", 0)
    first = cache.JobCache(tmp_path, "/a")
    (building := Path(first.folders[VARIABLE][0], "extension")).mkdir(parents=True)
    (building / "lock").write_text("held")
    assert cache.JobCache(tmp_path, "/a").folders == first.folders
    cache.prune()
    assert (building / "lock").exists()
