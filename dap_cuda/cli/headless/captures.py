"""What has come of --capture, in the program and its workers."""

from dap_cuda.captures.format import wanted_launch
from dap_cuda.client.client import Body

_MOST_NAMES = 12


class Captures:
    def __init__(self, wanted: object) -> None:
        self._wanted = wanted_launch(str(wanted)) if wanted else None
        self.folders: list[str] = []
        self._kernels: dict[str, None] = {}
        self._has_come = False

    def note(self, data: Body) -> None:
        """That of an output event."""
        if "kernel" in data:
            self._kernels[data["kernel"]] = None
        self._has_come |= "capture" in data
        self.folders += filter(None, [data.get("capture")])

    def why_none(self) -> str:
        if self._wanted is None or self.folders:
            return ""
        name, number = self._wanted
        if self._has_come:
            return "Nothing was captured."
        if name in self._kernels:
            why = f"{name} was launched fewer than {number} times."
        else:
            others = ", ".join([*self._kernels][:_MOST_NAMES])
            why = f"no kernel named {name} was launched." + f" These were: {others}." * bool(others)
        return (
            f"Nothing was captured, as {why} Launches in a CUDA graph, in an autotuner or of a "
            "library's prebuilt kernels do not count."
        )
