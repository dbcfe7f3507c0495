"""Compiles through CuPy's own cache, and says whether that held the binary. Needs no GPU."""

import os
import re

os.environ["CUPY_CACHE_DIR"] = "own cache"
from cupy.cuda import compiler

SOURCE = """
#include "own.h"
extern "C" __global__ void fill(int* y) {
  y[0] = N;  // @fill
}
"""


class Module:
    """Takes the place of the step that loads a binary on the GPU."""

    def load(self, binary):
        level = "full" if b".debug_info" in binary else "plain"
        level += "+guard" * (b"__dapcuda_vote" in binary)
        print(outcome, level, re.search(rb"dapcuda1_\w{16}\.cu", binary)[0].decode())

    def _set_mapping(self, mapping):
        global outcome
        outcome = "compiled"


outcome = "cached"
compiler.function = type("function", (), {"Module": Module})
compiler._get_arch_for_options_for_nvrtc = lambda arch: (f"-arch=sm_{arch}", "cubin")
compiler._compile_module_with_cache(SOURCE, (f"-I{os.getcwd()}",), arch="90")
