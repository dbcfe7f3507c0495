import lzma
import os
import time


def step(rank):
    if rank == 1:
        time.sleep(1)
        path = os.environ["CUDA_COREDUMP_FILE"].replace("%p", str(os.getpid()))
        with lzma.open("gather.nvcudmp.xz") as packed, open(path, "wb") as file:
            file.write(packed.read())
    time.sleep(600)


step(int(os.environ["RANK"]))
