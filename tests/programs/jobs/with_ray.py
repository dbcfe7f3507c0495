"""Starts a cluster, and three actors that watch themselves."""

import sys
import time

import ray

import dap_cuda


@ray.remote(num_cpus=0)
class Worker:
    def __init__(self, rank):
        dap_cuda.watch(out=OUT, rank=rank, size=3)
        self.rank = rank

    def is_ready(self):
        return True

    def work(self):
        if self.rank == 2:
            time.sleep(600)  # @odd
        time.sleep(600)  # @others


OUT = sys.argv[1]
ray.init(num_cpus=0, include_dashboard=False, object_store_memory=80 << 20, _temp_dir=sys.argv[2])
workers = [Worker.remote(rank) for rank in range(3)]
ray.get([each.is_ready.remote() for each in workers])
working = [each.work.remote() for each in workers]
print("ready", flush=True)
sys.stdin.readline()
ray.shutdown()
