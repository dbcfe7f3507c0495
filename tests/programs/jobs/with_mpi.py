import time

from mpi4py import MPI

comm = MPI.COMM_WORLD
comm.barrier()
print("ready", flush=True)
if comm.rank == 2:
    time.sleep(600)  # @sleeps
comm.allreduce(1)  # @reduces
