"""Compiles the kernels with no GPU, plain and probed, and prints their layouts as JSON.

`compiling.py ARCHITECTURE FOLDER [LINE CONDITION]` leaves the probed binaries in the folder.
"""

import json
import re
import sys
import tempfile
import zlib
from pathlib import Path

from dap_cuda.agent import libraries, probe_format, watch

# As in a debugged program, where `sitecustomize` does it.
watch.RUN_FOLDER = (run_folder := tempfile.TemporaryDirectory()).name
watch.start({})
watch._patched.update(libraries.RUNNERS)
libraries.link = __import__("dap_cuda.agent.link", fromlist=["link"])
libraries.link.keep_cache = lambda variable: None

import kernels  # noqa: E402
import triton  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

from dap_cuda.agent.libraries.triton import launching  # noqa: E402

ARGUMENTS = {
    "softmax": ["*fp32", "*fp32", "i32", "i32", "fp32", 1024],
    "matmul": ["*fp16", "*fp16", "*fp16", "i32", True, 64, 32],
    "attention": ["*bf16", "*bf16", "*bf16", "*bf16", "i32", "fp32", 64, 64, 64],
    "single": ["*i32"],
    "stray": ["*fp32", "i64", 128],
    "ordered": ["*i32", "*i64", 8],
}

architecture, folder, *condition = sys.argv[1:]
conditions = {kernels.__file__: {int(condition[0]): condition[1]}} if condition else {}
layouts = {}
for name, values in ARGUMENTS.items():
    function = getattr(kernels, name)
    given = dict(zip(function.arg_names, values, strict=True))
    constants = {key: value for key, value in given.items() if not isinstance(value, str)}
    signature = given | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(function, signature, constants)
    plain = triton.compile(source, target=GPUTarget("cuda", int(architecture), 32))
    probed = launching.build(plain, conditions)
    for kind, kernel in (("plain", plain), ("probed", probed)):
        for form in ("ptx", "ttgir"):
            Path(folder, f"{name}.{kind}.{form}").write_text(kernel.asm[form])
        Path(folder, f"{name}.{kind}.cubin").write_bytes(kernel.asm["cubin"])
    data = bytes(map(int, re.search(r"\] = \{([\d,]+)\}", probed.asm["ptx"])[1].split(",")))
    sites = probe_format.TABLE.unpack_from(data, probe_format.TABLE_AT)[2]
    layouts[name] = json.loads(zlib.decompress(data[probe_format.MODES_AT + sites :]))
print(json.dumps(layouts))
