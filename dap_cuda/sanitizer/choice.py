"""Which of the sanitizer's checks a run makes, and what to say of those that it does not."""

from dap_cuda.breakpoints.exception_filters import checks_of
from dap_cuda.protocol.config import CHECKS, AttachConfig, Check, LaunchConfig
from dap_cuda.targets.sanitizer_tools import TOOLS

Config = LaunchConfig | AttachConfig


def sanitizer_check(config: Config, filters: set[str]) -> Check | None:
    wanted = checks_of(config, filters) if _can_be_sanitized(config) else ()
    return next((each for each in TOOLS if each in wanted), None)


def no_debugger(check: Check) -> str:
    return (
        f"The check {check} runs the program under compute-sanitizer, where there is no debugger: "
        "no breakpoints, steps, pause or variables. To have them, switch it off and restart."
    )


def why_unchecked(config: Config, filters: set[str], running: Check | None) -> str:
    """Empty if all that are wanted are being made, or if the program is not being run at all."""
    wanted = checks_of(config, filters) - {running}
    missed = ", ".join(each for each in CHECKS if each in wanted and (running or each in TOOLS))
    is_apart = isinstance(config, AttachConfig) and (config.core_file or config.parent)
    if not missed or is_apart or config.no_debug:
        return ""
    if running:
        why = f"{running} needs a run of its own. `dap-cuda check` makes them one after another."
    elif _can_be_sanitized(config):
        why = "the program must start under compute-sanitizer. Restart it."
    else:
        why = "compute-sanitizer needs a program that dap-cuda starts on this machine."
    return f"Not checked in this run: {missed}, as {why}"


def _can_be_sanitized(config: Config) -> bool:
    return isinstance(config, LaunchConfig) and not (config.no_debug or config.ssh or config.target)
