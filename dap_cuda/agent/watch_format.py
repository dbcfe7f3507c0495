"""The files through which `dap-cuda watch` and the agent in each process speak."""

# Holds the watcher's process id, and its namespace of ids. It tells the agent that it is watched.
WATCHER_FILE = "watcher"
# A link to the library of `shim/endings.c`, on x86-64.
ENDINGS = "endings.so"
# Each of these, with a dot and a process id after it, is in this folder.
PROCESSES = "processes"
# From the agent, a Python literal a line. `cli/watching/agent_files.py` has their types.
NOTES = "notes"
# What faulthandler writes as a signal ends the process.
STACK = "stack"
# One byte, once it has exited.
STATUS = "status"
# A pipe to the agent's thread. A byte asks for the count of collectives, or for all about them.
ASK, COUNT, ALL = "ask", b"c", b"a"
# The driver's dump.
DUMP = "dump"
# The watcher makes it once it has all that it needs from a process that has faulted.
FAULT = "fault"
# The log of launches in `shim/launches.c`, and the name and Python stack of each place in it.
LAUNCHES, SITES = "launches", "sites"
LAUNCH_FUNCTIONS = tuple(
    name + form
    for name in ("cuLaunchKernel", "cuLaunchCooperativeKernel", "cuLaunchKernelEx", "cuGraphLaunch")
    for form in ("", "_ptsz")
)
LAUNCHES_KEPT = 4096
# Of the variables that start so, only the names in `cli/watching/identity.py` are used.
LAUNCHER_PREFIXES = (
    *("RANK", "WORLD_SIZE", "MASTER_PORT", "TORCHELASTIC_", "SLURM_", "PMI", "MV2_COMM_"),
    *("OMPI_COMM_", "OMPI_MCA_ess_", "SLURMD_NODENAME"),
)
