"""`%%cuda_check`. With no GPU, the check `nan` still follows PyTorch's ops."""

from tests.notebooks.notebook import line_of

DEFINES = """import torch, threading, triton
import triton.language as tl

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.log(x - shift)  # @log

@triton.autotune([triton.Config({"BLOCK": 8})], key=[])
@triton.jit(do_not_specialize=["x"])
def scale(x, BLOCK: tl.constexpr):
    pass

model, values, shift, lock = Model(), torch.ones(4), 0, threading.Lock()
"""
CHECKED = """%%cuda_check nan
shift = 2
lock = None
print(scale.fn.do_not_specialize, scale.configs[0].kwargs, lock)
result = model(values).sum()
print(result.item())  # @read
"""


async def test_a_cell_is_checked_on_copies_of_its_variables(start_kernel, torch_prefix, tmp_path):
    async with start_kernel(torch_prefix) as kernel:
        await kernel.run(DEFINES)
        cell = kernel.start(CHECKED)
        assert (await cell.end())["ename"] == "CheckFailed", cell.output
        assert "checked_cell" not in cell.output
        assert "['x'] {'BLOCK': 8} None" in cell.output
        assert f"is made at Cell In[1]:{line_of(DEFINES, 'log')}" in cell.output
        assert f"<module> at Cell In[2]:{line_of(CHECKED, 'read')}" in cell.output
        assert await kernel.run("print(shift, 'result' in globals())") == "0 False\n"
        assert "-exec-run" in (tmp_path / "traffic.log").read_text()

        for code, words in [
            ("%%cuda_check nans\npass", "'nans' is not one of"),
            ("%%cuda_check\n%time pass", "Line 2 is not plain Python"),
            ("%%cuda_check\nprint(lock)", "cannot copy `lock`"),
        ]:
            assert (await (cell := kernel.start(code)).end())["status"] == "error"
            assert words in cell.output
