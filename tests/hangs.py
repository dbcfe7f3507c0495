"""The kernels of `programs/hangs`, and what is to be said of each."""

from tests.support import DUMPS, Marked

STUCK, SLOW, GROUPS = (Marked(f"hangs/{name}.cu") for name in ("stuck", "slow", "groups"))
WORK = Marked("hangs/work.h")
BUILDS = {"debug": ("-g", "-G"), "lineinfo": ("-lineinfo",)}
SYNC = "wait at __syncthreads"

# What the first sentence says after "In block N, ", and the lines of who waits and who is awaited.
HANGS = {
    "shuffle": (
        f"lanes 0-7 of warp 1 (threads 32-39) wait at a shuffle (stuck.cu:{STUCK.shuffle}) for "
        f"lanes 8-31, which {SYNC} (stuck.cu:{STUCK.shuffle_barrier}) with threads 0-31.",
        [STUCK.shuffle, STUCK.shuffle_barrier],
    ),
    "syncwarp": (
        f"lanes 0-15 of warp 0 (threads 0-15) wait at __syncwarp (stuck.cu:{STUCK.syncwarp}) for "
        f"lanes 16-31, which {SYNC} (stuck.cu:{STUCK.syncwarp_barrier}).",
        [STUCK.syncwarp, STUCK.syncwarp_barrier],
    ),
    "named": (
        f"threads 0-63 wait at barrier 1 of 96 threads (stuck.cu:{STUCK.named_one}), while "
        f"threads 64-127 wait at barrier 2 of 96 threads (stuck.cu:{STUCK.named_two}).",
        [STUCK.named_one, STUCK.named_two],
    ),
    "late_flag": (
        f"threads 0-95 {SYNC} (stuck.cu:{STUCK.late_flag_barrier}) for threads 96-127, which "
        f"wait in a spin loop (stuck.cu:{STUCK.late_flag}).",
        [STUCK.late_flag_barrier, STUCK.late_flag],
    ),
    "split_warp": (
        f"lanes 1-31 of warp 0 (threads 1-31) wait at a shuffle "
        f"(stuck.cu:{STUCK.split_warp_shuffle}) for lane 0, which waits in a spin loop "
        f"(stuck.cu:{STUCK.split_warp}).",
        [STUCK.split_warp_shuffle, STUCK.split_warp],
    ),
    "lock": (f" in a spin loop (stuck.cu:{STUCK.lock}).", [STUCK.lock]),
    "mbarrier": (
        f"threads 0-31 wait at an mbarrier (stuck.cu:{STUCK.mbarrier}), while threads 32-63 "
        f"{SYNC} (stuck.cu:{STUCK.mbarrier_barrier}).",
        [STUCK.mbarrier, STUCK.mbarrier_barrier],
    ),
    "past_barrier": (
        f"threads 0-127 wait in a spin loop (stuck.cu:{STUCK.past_barrier}).",
        [STUCK.past_barrier],
    ),
    "through_call": (
        f"thread 0 waits in a spin loop (stuck.cu:{STUCK.through_call}).",
        [STUCK.through_call],
    ),
    "left_early": (
        f"threads 0-63 wait at cuda::barrier (groups.cu:{GROUPS.left_early}), while threads 64-95 "
        "have exited.",
        [GROUPS.left_early],
    ),
    "grid_short": (
        f"threads 0-63 wait at grid.sync (groups.cu:{GROUPS.grid_short}). It is the same in block "
        "1, and block 2 has exited.",
        [GROUPS.grid_short],
    ),
    "atomic_flag": (
        f"thread 0 waits in a spin loop (groups.cu:{GROUPS.atomic_flag}).",
        [GROUPS.atomic_flag],
    ),
    "cluster": (
        f"threads 0-31 wait at the cluster's barrier (groups.cu:{GROUPS.cluster}). In block 1, "
        f"threads 0-31 wait in a spin loop (groups.cu:{GROUPS.cluster_flag}).",
        [GROUPS.cluster, GROUPS.cluster_flag],
    ),
}
CORRECT = [
    *("straggler", "slow_lane", "producer", "timed", "counted", "lockstep", "contended"),
    *("ping_pong", "tickets", "slow_arrival", "grid_steps"),
]


def dump_of(build, look):
    """All those kernels in one program, at the first or the second of two pauses."""
    return DUMPS / "hangs" / f"{build}-{look}.nvcudmp.xz"
