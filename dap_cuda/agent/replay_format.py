"""The exit statuses of a replay's program."""

KERNEL_FAILED, CANNOT_REPLAY = 1, 2
