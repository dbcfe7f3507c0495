"""Which of the user's breakpoints may be in a kernel, before it has run."""

import os
from dataclasses import dataclass

from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.breakpoints.resolver import LocationSpec
from dap_cuda.cuda.names import bare_name
from dap_cuda.cuda.programs import Programs
from dap_cuda.jit.kernels import Kernels
from dap_cuda.launches.shim import Kernel
from dap_cuda.launches.shim_format import Reach
from dap_cuda.sources.device_code import kernel_name
from dap_cuda.sources.naming import is_program_name
from dap_cuda.sources.sides import Side


@dataclass
class Placement:
    breakpoints: LogicalBreakpoints
    kernels: Kernels
    programs: Programs

    @property
    def on_gpu(self) -> list[LogicalBreakpoint]:
        """Those that may be in some kernel."""
        return [each for each in self.breakpoints.by_id.values() if self.reach_of(each)]

    def reach_of(self, logical: LogicalBreakpoint) -> Reach:
        spec, context = logical.spec, logical.context
        if logical.failure or context.side is Side.PYTHON or spec.is_on_address:
            return Reach.NONE
        if spec.function:
            # Most are on the host, and a stop for each of a library's kernels takes seconds.
            is_on_gpu = logical.has_gpu_code or spec.launches
            return Reach.FOREIGN if is_on_gpu else Reach.COMPILED
        if context.python_function:
            return Reach.COMPILED
        is_by_nvcc = any(each.file in self.kernels.by_nvcc for each in logical.numbers)
        is_native = context.is_native and (logical.is_in_kernel or logical.has_gpu_code)
        if is_by_nvcc or is_native:
            return Reach.PREBUILT
        return Reach.COMPILED if logical.is_in_kernel else Reach.NONE

    def within(self, kernel: Kernel) -> list[LogicalBreakpoint]:
        return [each for each in self.on_gpu if self._judge(each, kernel) is not False]

    def surely_within(self, kernel: Kernel) -> list[LogicalBreakpoint]:
        """Without those in a function that any prebuilt kernel may or may not call."""
        return [each for each in self.on_gpu if self._judge(each, kernel)]

    def _judge(self, logical: LogicalBreakpoint, kernel: Kernel) -> bool | None:
        module, file, function = (
            kernel.module,
            logical.context.file,
            logical.context.python_function,
        )
        if name := bare_name(logical.spec.function):
            if name == kernel.name or module.mentions(name) or name in self._probed(kernel):
                return True
            return None if module.reach is Reach.PREBUILT and logical.has_gpu_code else False
        if file and function:
            is_named = module.mentions(os.path.basename(file.path)) and module.mentions(
                function.name
            )
            if is_named or function.name in self._probed(kernel):
                return True
        verdicts = {self._judge_place(logical, each, kernel) for each in logical.numbers}
        return True if True in verdicts else None if None in verdicts else False

    def _judge_place(
        self, logical: LogicalBreakpoint, locspec: LocationSpec, kernel: Kernel
    ) -> bool | None:
        module, file = kernel.module, logical.context.file
        if logical.context.python_function and not locspec.is_generated:
            return False
        # Every kernel of an edited file names its copy.
        if (copy := self.kernels.copy_at(locspec.file)) and not copy.functions:
            return False
        if is_program_name(locspec.file):
            text = self.kernels.programs[locspec.file].text
        else:
            text = file.text if file else ""
        lines = locspec.device_function
        around = kernel_name(text, lines) if lines else ""
        if module.reach is Reach.COMPILED:
            is_others = around not in ("", kernel.name) and module.mentions(around)
            return module.mentions(os.path.basename(locspec.file)) and not is_others
        if module.reach is Reach.FOREIGN or self.reach_of(logical) < Reach.PREBUILT:
            return False
        return around == kernel.name if around else None

    def _probed(self, kernel: Kernel) -> set[str]:
        """The functions in a Triton kernel that has probes."""
        builds = (each for each in self.programs.builds if each.name == kernel.symbol)
        return {site.function for each in builds for site in each.layout.sites}
