"""Installing anywhere: the choice of cuda-gdb, `setup`, and the packages that are left alone."""

import importlib.metadata
import io
import json
import os
import platform
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pytest

from dap_cuda.cli.setup import check
from dap_cuda.gdb import locate
from dap_cuda.gdb.channel import conda_forge
from dap_cuda.gdb.versions import debugger_version
from tests.support import ROOT, command_line

BANNERS = {
    "11.8": "NVIDIA (R) CUDA Debugger\n11.8 release",
    "12.1": "NVIDIA (R) CUDA Debugger\nCUDA Toolkit 12.1 release\nGNU gdb (GDB) 12.1",
    "12.9": "NVIDIA (R) cuda-gdb 12.9\nBased on GNU gdb 14.2",
    "13.0": "exec: /usr/local/cuda-13.0/bin/cuda-gdb-minimal\nNVIDIA (R) cuda-gdb 13.0",
    "13.2": "NVIDIA (R) cuda-gdb 13.2",
    "13.10": "NVIDIA (R) cuda-gdb 13.10",
    "broken": "cuda-gdb: error while loading shared libraries",
}
PLACES = {"PATH": "path", "CUDA_HOME": "home", "CONDA_PREFIX": "conda", "XDG_DATA_HOME": "data"}


def banner_script(version):
    return f"#!/bin/sh\necho '{BANNERS[version]}'\n"


@pytest.fixture
def with_driver(tmp_path):
    """Variables under which the driver is for this version of CUDA, and has no GPU."""

    def make(version):
        major, minor = map(int, version.split("."))
        source = f"""
            int cuDriverGetVersion(int* v) {{ *v = {major * 1000 + minor * 10}; return 0; }}
            int cuInit(int flags) {{ return 100; }}"""
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
        subprocess.run(command, input=source, text=True, check=True)
        return {"LD_LIBRARY_PATH": str(tmp_path)}

    return make


@pytest.mark.parametrize(
    ("versions", "driver", "chosen"),
    [
        (["13.0", "12.9", "13.0", "13.2"], "13.0", 3),
        (["13.2", "13.10"], "13.0", 1),
        (["13.0", "12.9", "13.2"], "12.4", 1),
        (["13.0", "13.0", "13.0", "13.0"], "13.0", 0),
        (["broken", "11.8", "12.9"], "13.0", 2),
        (["12.1", "13.2"], "12.4", 1),
    ],
)
def test_the_newest_that_suits_the_driver_is_chosen(
    tmp_path, with_driver, versions, driver, chosen
):
    folders = [*list(PLACES.values())[:3], "data/dap-cuda/toolchain"]
    files = [tmp_path / each / "bin" / "cuda-gdb" for each in folders]
    for file, version in zip(files, versions, strict=False):
        file.parent.mkdir(parents=True)
        file.write_text(banner_script(version))
        file.chmod(0o755)
    env = {name: str(tmp_path / each) for name, each in PLACES.items()} | with_driver(driver)
    env["PATH"] += "/bin"
    script = "from dap_cuda.gdb import locate; locate._TOOLKITS = (); print(locate.find_debugger())"

    def found(**more):
        command = [sys.executable, "-c", script]
        done = subprocess.run(command, env=env | more, cwd=ROOT, capture_output=True, text=True)
        return done.stdout.strip() or done.stderr

    assert found() == str(files[chosen])
    assert found(DAP_CUDA_GDB=str(files[0])) == str(files[0])
    for file in files:
        file.unlink(missing_ok=True)
    assert "Run `dap-cuda setup`" in found()


def checks(env):
    report = json.loads(command_line(env, "doctor", "--json").stdout)
    return {each["name"]: (each["status"], each["detail"]) for each in report["checks"]}


@pytest.mark.parametrize(
    ("version", "driver", "status", "advice"),
    [
        ("12.1", "12.4", "failed", "needs 12.8 or later. Run `dap-cuda setup`"),
        ("13.2", "12.4", "failed", "too new for a driver for CUDA 12.4"),
        ("12.9", "12.4", "ok", "13.2 misses fewer, but needs a driver for CUDA 13"),
        ("13.0", "13.0", "ok", "`dap-cuda setup` installs a newer one"),
    ],
)
def test_doctors_advice_fits_the_driver(
    adapter_env, tmp_path, with_driver, version, driver, status, advice
):
    (debugger := tmp_path / "cuda-gdb").write_text(banner_script(version))
    debugger.chmod(0o755)
    env = adapter_env | with_driver(driver) | {"DAP_CUDA_GDB": str(debugger)}
    found, detail = checks(env)["cuda-gdb"]
    assert found == status
    assert advice in detail


@pytest.mark.skipif("DAP_CUDA_OLD_GDB" not in os.environ, reason="needs 12.4 in DAP_CUDA_OLD_GDB")
async def test_a_cuda_gdb_that_is_too_old_is_refused(dap, host):
    config = {"program": host, "debuggerPath": os.environ["DAP_CUDA_OLD_GDB"]}
    assert "is cuda-gdb 12.4, and dap-cuda needs 12.8" in await dap.refused("launch", config)


@pytest.mark.skipif("DAP_CUDA_PYTHON_GDB" not in os.environ, reason="needs DAP_CUDA_PYTHON_GDB")
def test_the_users_python_settings_do_not_hide_a_cuda_gdb(monkeypatch):
    monkeypatch.setenv("PYTHONHOME", "/no/such")
    assert debugger_version(os.environ["DAP_CUDA_PYTHON_GDB"]) == (13, 2)


def test_setup_check_tells_whether_setup_is_needed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(locate, "_toolkit_folders", list)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("DAP_CUDA_GDB", raising=False)
    assert (check(), capsys.readouterr().out) == (1, "cuda-gdb was not found.\n")
    for version, status, said in [
        ("broken", 1, "not run"),
        ("12.1", 1, "too old"),
        ("13.2", 0, ""),
    ]:
        (tmp_path / "cuda-gdb").write_text(banner_script(version))
        (tmp_path / "cuda-gdb").chmod(0o755)
        assert (check(), said in capsys.readouterr().out) == (status, True)


def make_channel(folder):
    """With conda-forge's names and constraints, and for each program only its banner."""
    subdir = "linux-64" if platform.machine() == "x86_64" else "linux-aarch64"
    records = {}
    (folder / subdir).mkdir(parents=True)
    for version in ("12.1", "12.9", "13.0", "13.2"):
        for name in (
            "cuda-version",
            "cuda-gdb",
            "cuda-cuobjdump",
            "cuda-nvdisasm",
            "cuda-sanitizer-api",
            "cuda-nvcc-tools",
        ):
            record = {"name": name, "version": f"{version}.1", "build": "0", "build_number": 0}
            record["depends"] = [f"cuda-version {version}.*"] * (name != "cuda-version")
            record["constrains"] = [f"__cuda >={version[:2]}"]
            files = {
                "info/index.json": json.dumps(record),
                "info/files": f"bin/{name}\n",
                f"bin/{name}": banner_script(version),
            }
            archive = f"{name}-{version}.1-0.tar.bz2"
            with tarfile.open(folder / subdir / archive, "w:bz2") as packed:
                for path, text in files.items():
                    info = tarfile.TarInfo(path)
                    info.size, info.mode = len(text), 0o755
                    packed.addfile(info, io.BytesIO(text.encode()))
            records[archive] = record | {"subdir": subdir}
    (folder / subdir / "repodata.json").write_text(json.dumps({"packages": records}))
    (folder / "noarch").mkdir()
    (folder / "noarch" / "repodata.json").write_text('{"packages": {}}')


@pytest.fixture
def mirrored(adapter_env, tmp_path):
    """The environment of a user whose ~/.condarc names a mirror."""
    make_channel(tmp_path / "mirror" / "conda-forge")
    (tmp_path / ".condarc").write_text(f"channel_alias: {(tmp_path / 'mirror').as_uri()}\n")
    env = {k: v for k, v in adapter_env.items() if not k.startswith(("CONDA", "DAP_CUDA_GDB"))}
    names = ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "RATTLER_CACHE_DIR")
    return env | dict.fromkeys(names, str(tmp_path))


@pytest.mark.parametrize(
    ("driver", "override", "wanted", "status", "said"),
    [
        ("13.0", None, None, 0, "cuda-gdb 13.2.1"),
        ("12.4", None, None, 0, "cuda-gdb 12.9.1"),
        ("13.0", "12.2", None, 0, "cuda-gdb 12.9.1"),
        ("12.4", "", None, 0, "cuda-gdb 13.2.1"),
        ("12.4", None, "13.0", 0, "too new for this machine's driver, which is for CUDA 12.4"),
        ("11.8", None, None, 2, "The NVIDIA driver is for CUDA 11.8"),
        ("13.0", None, "12.1", 2, "too old"),
        ("13.0", None, "13.9", 2, "Choose another --gdb-version"),
        ("13.0", "new", None, 2, "'new' in CONDA_OVERRIDE_CUDA is not a version"),
    ],
)
def test_setup(mirrored, with_driver, tmp_path, driver, override, wanted, status, said):
    env = mirrored | with_driver(driver)
    env |= {} if override is None else {"CONDA_OVERRIDE_CUDA": override}
    done = command_line(env, "setup", *(["--gdb-version", wanted] if wanted else []))
    assert said in done.stdout + done.stderr
    assert done.returncode == status
    for package in ("cuda-gdb", "cuda-sanitizer-api"):
        assert (tmp_path / "dap-cuda/toolchain/bin" / package).exists() == (status == 0)


def test_a_mirrors_password_is_not_printed(mirrored, tmp_path):
    alias = f"file://me:hunter2@localhost{tmp_path}/t/hunter3"
    done = command_line(mirrored | {"CONDA_CHANNEL_ALIAS": alias}, "setup")
    assert (done.returncode, "hunter" in done.stderr) == (2, False)
    assert f"{tmp_path}/t/***/conda-forge" in done.stderr


@pytest.mark.parametrize(
    ("settings", "env", "channel"),
    [
        ("channels: [conda-forge, defaults]\nchannel_alias:", {}, "conda-forge"),
        ("channel_alias: file:///a/", {}, "file:///a/conda-forge"),
        ("channel_alias: file:///a", {"CONDA_CHANNEL_ALIAS": "file:///b"}, "file:///b/conda-forge"),
        (
            "channel_alias: file:///a\ncustom_channels: {conda-forge: 'file:///c'}",
            {},
            "file:///c/conda-forge",
        ),
        ("mirrored_channels: {conda-forge: ['file:///m', 'file:///n']}", {}, "file:///m"),
        ("channels: ['file:///$PLACE/conda-forge/']", {"PLACE": "d"}, "file:///d/conda-forge"),
    ],
)
def test_each_way_to_name_a_mirror(tmp_path, monkeypatch, settings, env, channel):
    (tmp_path / ".condarc").write_text(settings)
    monkeypatch.setattr(os, "environ", env | {"HOME": str(tmp_path)})
    assert conda_forge() == channel


def test_no_cuda_package_is_a_dependency():
    required = [each for each in importlib.metadata.requires("dap-cuda") if "extra ==" not in each]
    assert "msgspec" in " ".join(required)
    assert not [each for each in required if each.startswith(("cuda", "nvidia", "cupy"))]


@pytest.fixture
def without_nvrtc(adapter_env, tmp_path):
    """A Python that has all of ours but NVIDIA's packages, and an environment with no other."""
    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = (tmp_path / "bare").glob("lib/python*/site-packages")
    ours = Path(pytest.__file__).parent.parent
    for each in ours.iterdir():
        if not each.name.lstrip("_").startswith(("cuda", "nvidia", "cupy")):
            (packages / each.name).symlink_to(each)
    python = tmp_path / "bare" / "bin" / "python"
    python.with_name("py-spy").symlink_to(Path(sys.executable).with_name("py-spy"))
    env = {k: v for k, v in adapter_env.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    env["PATH"] = f"{python.parent}:{env['PATH']}"

    def nvrtc_check(**more):
        command = [python, "-m", "dap_cuda", "doctor", "--json"]
        done = subprocess.run(command, env=env | more, cwd=tmp_path, capture_output=True)
        (found,) = (each for each in json.loads(done.stdout)["checks"] if each["name"] == "NVRTC")
        return found["status"], found["detail"]

    return nvrtc_check, packages


def test_doctor_uses_the_nvrtc_of_the_users_environment(without_nvrtc):
    status, detail = without_nvrtc[0](VIRTUAL_ENV=sys.prefix)
    assert status == "ok"
    assert f"in {sys.prefix}/bin/python compiled" in detail


def test_with_no_nvrtc_doctor_advises_packages_that_move_nothing(without_nvrtc):
    check, packages = without_nvrtc
    (packages / "nvidia_cuda_nvrtc_cu12-12.4.127.dist-info").mkdir()
    (packages / "nvidia_cuda_nvrtc_cu12-12.4.127.dist-info" / "METADATA").write_text(
        "Name: nvidia-cuda-nvrtc-cu12\nVersion: 12.4.127\n"
    )
    status, detail = check()
    assert status == "skipped"
    assert detail.endswith("-m pip install 'cuda-bindings==12.*' nvidia-cuda-nvrtc-cu12")
