"""Ranks with no library. Rank 2 goes its own way, and each says when it is there."""

import os
import sys
import time


def load():
    print("ready", flush=True) or time.sleep(600)  # @loads


def work(rank, mode="hang"):
    if rank == 2 and mode == "raise":
        print("ready", flush=True)
        sys.stdin.readline()
        raise ValueError("bad batch")  # @raises
    if rank == 2:
        load()
    print("ready", flush=True) or time.sleep(600)  # @waits


if __name__ == "__main__":
    work(int(os.environ.get("RANK") or os.environ["SLURM_PROCID"]), *sys.argv[1:])
