"""Which kind of target a configuration means. Each is imported only if it is used."""

from dap_cuda.captures.format import wanted_launch
from dap_cuda.errors import UserError
from dap_cuda.protocol.config import AttachConfig, Check, LaunchConfig
from dap_cuda.targets.base import Target
from dap_cuda.targets.context import Context


def choose_target(
    config: LaunchConfig | AttachConfig, context: Context, sanitizer_check: Check | None
) -> Target:
    _check_capturing(config)
    if isinstance(config, LaunchConfig) and config.capture:
        from dap_cuda.targets.replay import replaying

        launch, source_map = replaying(config, context)
        target = _target_of(launch, context, sanitizer_check)
        target.source_map = source_map
        return target
    return _target_of(config, context, sanitizer_check)


def _check_capturing(config: LaunchConfig | AttachConfig) -> None:
    if bool(config.capture_launch) != bool(config.capture_to):
        raise UserError('"captureLaunch" and "captureTo" go together.')
    if not config.capture_launch:
        return
    wanted_launch(config.capture_launch)
    is_started = isinstance(config, LaunchConfig) or config.parent
    if config.ssh or config.target or config.no_debug or not is_started:
        raise UserError('"captureLaunch" needs a program that is launched and debugged here.')


def _target_of(
    config: LaunchConfig | AttachConfig, context: Context, sanitizer_check: Check | None
) -> Target:
    is_remote = bool(config.ssh or config.target)
    if isinstance(config, AttachConfig) and config.core_file:
        from dap_cuda.targets.core import CoreTarget

        if is_remote or config.process_id:
            raise UserError('"coreFile" cannot go with "processId", "target" or "ssh".')
        return CoreTarget(config, context)
    if is_remote:
        from dap_cuda.targets.remote.target import RemoteTarget

        return RemoteTarget(config, context)
    if isinstance(config, LaunchConfig) and sanitizer_check:
        from dap_cuda.targets.sanitized import SanitizedTarget

        return SanitizedTarget(config, context, sanitizer_check)
    if isinstance(config, LaunchConfig) and config.no_debug:
        from dap_cuda.targets.plain import PlainTarget

        return PlainTarget(config, context)
    if isinstance(config, LaunchConfig):
        from dap_cuda.targets.launch import LaunchTarget

        return LaunchTarget(config, context)
    if config.parent:
        from dap_cuda.targets.worker import WorkerTarget

        return WorkerTarget(config, context)
    if config.process_id != "":
        from dap_cuda.targets.attach import AttachTarget

        return AttachTarget(config, context)
    raise UserError(
        'An attach configuration needs "processId" (a running process), "target" (a '
        'cuda-gdbserver) or "coreFile" (a GPU core dump).'
    )
