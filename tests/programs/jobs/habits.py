"""Two ranks with a data loader. As `lightning`, rank 0 starts rank 1, whose loader then fails."""

import os
import subprocess
import sys

import torch
import torch.distributed as dist


class Files(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, at):
        if at == 2 and rank == 1 and sys.argv[1] == "lightning":
            raise KeyError("label")  # @raises
        return torch.ones(4)


os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
rank = int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK", 0))
if sys.argv[1] == "lightning" and rank == 0:
    other = subprocess.Popen([sys.executable, *sys.argv], env=os.environ | {"LOCAL_RANK": "1"})
dist.init_process_group("gloo", rank=rank, world_size=2)
try:
    for batch in torch.utils.data.DataLoader(Files(), num_workers=1):
        dist.all_reduce(batch)  # @reduces
finally:
    if sys.argv[1] == "lightning" and rank == 0:
        other.wait()
dist.destroy_process_group()
if sys.argv[1] == "evaluates" and rank == 1:
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    raise ValueError("bad score")  # @evaluates
