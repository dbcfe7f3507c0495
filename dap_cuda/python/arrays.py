"""Arrays at a stop of debugpy's, where any expression can run."""

import ast
import json
import uuid
from dataclasses import dataclass
from pathlib import Path

from dap_cuda.agent import PACKAGE
from dap_cuda.cuda import dtypes
from dap_cuda.cuda.memory import Location
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.arrays import MAX_BYTES
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.python.views import PythonViews


@dataclass(frozen=True)
class LiveFrame:
    """Await it without the session's lock, as the expression may launch kernels."""

    views: PythonViews
    # The agent's.
    folder: Path
    frame_id: int | None

    async def elements(self, expression: str) -> Elements:
        from dap_cuda.inspection.python_values.tensors import Tensor

        path = self.folder / f"array-{uuid.uuid4().hex}"
        module = f"__import__('{PACKAGE}.exporting', fromlist=['export'])"
        call = f"{module}.export(({expression.strip()}), {str(path)!r}, {MAX_BYTES})"
        question = {"expression": call, "context": "watch", "frameId": self.frame_id}
        try:
            await self.views.ask_in_frame("evaluate", question)
            with path.open("rb") as file:
                (dtype, shape), data = json.loads(file.readline()), file.read()
        finally:
            path.unlink(missing_ok=True)
        if dtype not in dtypes.ALL:
            raise UserError(f"Its elements are {dtype}, which cannot be shown. Convert it first.")
        return Tensor.at(0, dtype, tuple(shape) or (1,), data).elements

    async def in_place(self, expression: str) -> Elements:
        """Where an array is in the GPU's memory."""
        module = f"__import__('{PACKAGE}.exporting', fromlist=['place_of'])"
        found = ast.literal_eval(await self.text(f"{module}.place_of(({expression.strip()}))"))
        address, dtype, size, shape, strides = json.loads(found)
        return Elements("", Location(address), dtype, size, tuple(shape), tuple(strides))

    async def text(self, expression: str) -> str:
        question = {"expression": expression, "context": "watch", "frameId": self.frame_id}
        return str((await self.views.ask_in_frame("evaluate", question))["result"])
