"""Which of the kernels that ran had checks in them, so that a clean run means something."""

from dap_cuda.cuda.names import plain_name

_MOST_NAMES = 6
# The agent's, with which `nan` tests PyTorch's results.
_OWN = "dapcuda_scan"
_PREBUILT = "they come prebuilt, or from a compiler whose PTX dap-cuda does not get"


class Coverage:
    def __init__(self) -> None:
        self._checked: set[str] = set()
        self._latest: list[str] = []
        self._reasons: dict[str, str] = {}
        # For the user's own modules whose kernels' names are not known.
        self._other_reasons: set[str] = set()
        self._launched: dict[str, bool] = {}
        self.watches_torch_ops = False

    def note_checked(self, kernels: list[str]) -> None:
        self._latest = [each for each in kernels if each not in self._checked]
        self._checked.update(kernels)

    def note_refused(self, kernels: list[str], reason: str) -> None:
        self._reasons |= dict.fromkeys(kernels, reason)
        self._other_reasons |= {reason} if reason and not kernels else set()

    def take_back(self, reason: str) -> None:
        self._checked.difference_update(self._latest)
        self.note_refused(self._latest, reason)

    def note_launched(self, kernel: str) -> bool:
        if kernel == _OWN:
            return False
        self._launched[kernel] = kernel in self._checked
        return self._launched[kernel]

    def summary(self, checks: list[str]) -> str:
        count, total = sum(self._launched.values()), len(self._launched)
        names = " and ".join(f"`{each}`" for each in checks)
        lines = [f"{names} covered {count} of the {total} kernels that ran."]
        groups: dict[str, dict[str, None]] = {}
        for kernel in (name for name, is_checked in self._launched.items() if not is_checked):
            groups.setdefault(self._reasons.get(kernel, _PREBUILT), {})[plain_name(kernel)] = None
        for reason, kernels in groups.items():
            rest = len(kernels) - _MOST_NAMES
            listed = ", ".join([*kernels][:_MOST_NAMES]) + f" and {rest} more" * (rest > 0)
            lines.append(f"Not covered: {listed}, as {reason}.")
        lines += [f"Some of your kernels were not covered, as {e}." for e in self._other_reasons]
        lines += ["`nan` also looked at the results of PyTorch's ops."] * self.watches_torch_ops
        return "\n".join(lines)
