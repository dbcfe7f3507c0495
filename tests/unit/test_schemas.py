"""`schemas/` follows the types. To rewrite it: `python -m tests.unit.test_schemas`."""

import json

from dap_cuda.protocol.schemas import schemas
from tests.support import ROOT, own_validator

FOLDER = ROOT / "schemas"


def test_files_are_current():
    on_disk = {path.name: json.loads(path.read_text()) for path in FOLDER.glob("*.json")}
    assert on_disk == json.loads(json.dumps(schemas()))


def test_schemas_tell_good_from_bad():
    assert own_validator("launch").is_valid({"program": "a.py", "args": "x y", "env": {"A": None}})
    assert not own_validator("launch").is_valid({"program": "a.py", "debugInfo": "most"})
    assert own_validator("cuda/focus.arguments").is_valid({"block": [1, 2]})
    assert not own_validator("cuda/focus.arguments").is_valid({"block": [1, 2, 3, 4]})


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
