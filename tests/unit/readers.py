"""Each reader of outside text, with the fragments that mean something to it."""

import contextlib

from dap_cuda.cuda.coordinates import parse_coordinates
from dap_cuda.errors import UserError
from dap_cuda.jit.guards import guard_for
from dap_cuda.mi.quoting import quote, unescape
from dap_cuda.mi.records import parse_line
from dap_cuda.protocol.framing import Deframer, decode, is_too_deep
from dap_cuda.sanitizer.records import Parser
from dap_cuda.sources.c_file import read_c
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.programs import Program
from dap_cuda.sources.python_file import read_python

_KERNEL = '''K = """
__global__ void scale(float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  %s;
  y[i] = %s * y[i];
}
"""
'''
_CATALOG = Catalog([[read_python("kernel.py", _KERNEL)]])
_CODE = ["__global__ void ", "scale(float* y, int n) {\n", "y[i] = ", " * y[i];\n", "}\n", "a", "0"]
_CODE += ["  int i = blockIdx.x * blockDim.x + threadIdx.x;\n", "#line 3\n", "#if 0\n", "#define "]
_CODE += ["/*", "*/", "//", *"\"'\\\n (){}<>;,=#"]
_TEMPLATE = [*"%$:!", "%s", "%(", "${", "{{", "}}", "{%", "%}", "{#", "\\N{", "\\x", "é"]


def _frames(text):
    data, deframer = text.encode(), Deframer()
    for start in range(0, len(data), 100):
        for body in deframer.feed(data[start : start + 100]):
            with contextlib.suppress(UserError):
                decode(body)


def _message(text):
    is_too_deep(decode(('{"a":[' + text + "0]}").encode()))


def _record(text):
    if record := parse_line(text):
        _ = record.results


def _mapped(text, catalog=_CATALOG):
    program = Program(text, catalog)
    for number in range(1, text.count("\n") + 2):
        program.origins(number)


def _against(source):
    _mapped(_KERNEL.split('"""')[1] % ("n++", "2"), Catalog([[source]]))


_MI = [*'{}[]",=\\ a0', 'a="b",', "a={", "a=[", '\\"', "\\303", "Row={"]
_TEMPLATE += ["{% if a %}", "{% for a in b %}\n", "{% endif %}"]
_PYTHON = ['"""', 'f"', 'r"', "def f():\n", " + ", ".format(", "K = ", "K += ", "\t", "[", "]"]
_SANITIZER = [
    "\n========= ",
    "\n=========     ",
    "Read Thread (1,0,0) at ",
    "k+0x10",
    " in ",
    "a:1",
]
_SANITIZER += ["hazard detected at __shared__ 0x4 in block (0,0,0)", "Address 0x1", "Device Frame:"]
_SANITIZER += [
    "Uninitialized __global__ memory read of size 4",
    "by thread (0,0,0) in block (0,0,0)",
]

READERS = {
    "framing": (
        _frames,
        ["Content-Length:", *" 2\r\n{}", "\r\n\r\n", "Content-Length: 2\r\n\r\n{}"],
    ),
    "message": (_message, [*'{}[]",:\\09.e-', '"a":', "[],", "\\ud800"]),
    "MI line": (_record, [*_MI, *"^*~&", "^done,"]),
    "MI results": (lambda text: _record(f"^done,{text}"), _MI),
    "MI table": (lambda text: parse_line(f"^done,T={{a=[],body=[{text}]}}").table(), _MI),
    "quoting": (lambda text: unescape(quote(text)[1:-1]) + unescape(text), [*'\\"\n07né\0']),
    "sanitizer's log": (lambda text: list(Parser().feed(f"{text}\n\n".encode())), _SANITIZER),
    "coordinates": (parse_coordinates, ["block", "thread", "sm", *" (),1\t-x"]),
    "Python file": (
        lambda text: _against(read_python("a.py", text + _KERNEL)),
        _CODE + _TEMPLATE + _PYTHON,
    ),
    "kernel string": (
        lambda text: _against(read_python("a.py", _KERNEL.replace("%s;", text))),
        _CODE + _TEMPLATE,
    ),
    "C file": (lambda text: _against(read_c("a.cu", text)), [*_CODE, 'R"(', ')"', 'R"x']),
    "compiled text": (_mapped, _CODE),
    "condition": (
        lambda text: guard_for(_KERNEL, 3, text),
        ["i", "a.b", "1", "1e", "&&", "||", "==", "::", "min(", *" ()[]!-*/>.,"],
    ),
    "statement": (
        lambda text: guard_for(
            f"__global__ void k() {{{text}\ni = 1;}}", text.count("\n") + 2, "i[i]"
        ),
        [*_CODE, "if (", "else ", "case ", ":"],
    ),
}


# The index reports a SyntaxError as a file that it cannot read.
REFUSALS = (UserError, SyntaxError)


def read(name, text):
    with contextlib.suppress(*REFUSALS):
        READERS[name][0](text)
