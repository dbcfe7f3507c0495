"""Generated files follow the code. To rewrite them: `python -m tests.unit.test_schemas`."""

import json

import msgspec

from dap_cuda.handlers.registry import all_capabilities
from dap_cuda.server.greeting import CAPABILITIES
from tests.support import ROOT, own_validator
from tests.unit.schemas import schemas

FOLDER = ROOT / "schemas"


def test_files_are_current():
    on_disk = {path.name: json.loads(path.read_text()) for path in FOLDER.glob("*.json")}
    assert on_disk == json.loads(json.dumps(schemas()))
    assert json.loads(CAPABILITIES.read_text()) == msgspec.to_builtins(all_capabilities())


def test_schemas_tell_good_from_bad():
    assert own_validator("launch").is_valid({"program": "a.py", "args": "x y", "env": {"A": None}})
    assert not own_validator("launch").is_valid({"program": "a.py", "debugInfo": "most"})
    assert own_validator("cuda/focus.arguments").is_valid({"block": [1, 2]})
    assert not own_validator("cuda/focus.arguments").is_valid({"block": [1, 2, 3, 4]})


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
    CAPABILITIES.write_text(json.dumps(msgspec.to_builtins(all_capabilities()), indent=2) + "\n")
