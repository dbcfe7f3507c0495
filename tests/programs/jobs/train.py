"""A job on CPU ranks, in which rank 2 does what the first argument says."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist


def load(step):
    if dist.get_rank() == ODD and step == 3:
        if MODE == "raise":
            raise ValueError("bad batch")  # @raises
        if MODE == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if MODE == "hang":
            print("hanging", flush=True)
            time.sleep(600)  # @sleeps
    return torch.ones(4)


MODE, ODD = sys.argv[1], 2
dist.init_process_group("gloo")
for step in range(5):
    dist.all_reduce(load(step))  # @reduces
dist.destroy_process_group()
