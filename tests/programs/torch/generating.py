"""Prints as JSON the user's line behind each line of Triton that `torch.compile` generates."""

import json
import tempfile

from dap_cuda.agent import libraries, link, watch

# As in a debugged program, where `sitecustomize` does it.
watch.RUN_FOLDER = (run_folder := tempfile.TemporaryDirectory()).name
watch.start({})
watch._patched.update(libraries.RUNNERS)
link.keep_cache = lambda variable: None

import torch  # noqa: E402
from torch._inductor import config, scheduler, utils  # noqa: E402

from dap_cuda.agent.libraries.inductor import origins_in  # noqa: E402

# Triton has no back end for the CPU here, but the code is only generated.
config.cpu_backend, config.compile_threads = "triton", 1
torch.utils._triton.triton_hash_with_backend = lambda: ""
scheduler.has_triton = lambda: True


def route(scores, chosen):
    weights = scores.softmax(-1)  # @softmax
    picked = weights.gather(1, chosen[:, None])  # @gather
    return picked * 2.5  # @scale


code = utils.get_code(torch.compile(route), torch.rand(32, 8), torch.arange(32) % 8)[0]
lines = code.split("\n")
print(json.dumps([[lines[number - 1], *origin] for number, origin in origins_in(code).items()]))
