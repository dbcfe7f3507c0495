"""The checks that compute-sanitizer makes, and how it is asked to."""

from dap_cuda.protocol.config import Check

# It reports each byte of each thread, so one bug can make millions.
MOST_RECORDS = 100_000
# One run takes one tool. None is told to leave kernels out: racecheck then makes cuBLAS's fault.
TOOLS: dict[Check, tuple[str, ...]] = {
    "race": ("--tool=racecheck", "--racecheck-report=hazard"),
    # It is no bug to copy a buffer that is only partly set.
    "init": ("--tool=initcheck", "--check-api-memory-access=no"),
}
OPTIONS = (
    f"--print-limit={MOST_RECORDS}",
    # With the host's, it reports only 400 accesses a second of a Python program.
    "--show-backtrace=device",
    "--strip-paths=no",
    "--target-processes=all",
    "--require-cuda-init=no",
    "--check-exit-code=no",
)
