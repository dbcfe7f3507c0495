"""`stopOnEntry` stops in what was asked for, wherever that is installed."""

import subprocess

import pytest


@pytest.mark.parametrize(("module", "file"), [("json.tool", "/json/tool.py"), ("dis", "/dis.py")])
async def test_module_of_the_standard_library(dap, python, module, file):
    await dap.start({"module": module, "python": python, "args": ["-h"], "stopOnEntry": True})
    first = await dap.halt()
    assert (dap.stop["reason"], first, len(dap.stack)) == ("entry", 1, 1)
    assert dap.top["source"]["path"].endswith(file)
    assert await dap.go("next") > first
    assert await dap.finish() == 0


async def test_script_of_an_installed_package(dap, python, tmp_path):
    env = {"PYTHONUSERBASE": str(tmp_path)}
    ask = [python, "-c", "import site; print(site.getusersitepackages())"]
    folder = tmp_path / subprocess.check_output(ask, env=env, text=True).strip()
    folder.mkdir(parents=True)
    (script := folder / "tool.py").write_text("# A comment.\nx = 1\n")
    await dap.start({"program": str(script), "python": python, "env": env, "stopOnEntry": True})
    assert (await dap.halt(), dap.top["source"]["path"]) == (2, str(script))


async def test_module_and_not_the_package_that_is_imported_first(dap, python, tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "__init__.py").write_text("x = 1\n")
    (main := package / "__main__.py").write_text("y = 2\n")
    config = {"module": "package", "python": python, "cwd": str(tmp_path), "stopOnEntry": True}
    await dap.start(config)
    assert (await dap.halt(), dap.top["source"]["path"]) == (1, str(main))
