"""The scan kernel of the check `nan` must agree with `isnan`."""

import torch

from dap_cuda.agent.libraries.torch_nans.scanning import scan
from dap_cuda.agent.libraries.torch_nans.tensors import first_with_nan

DTYPES = torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.cdouble

for dtype in DTYPES:
    limits = torch.finfo(dtype)
    for size in (1, 33, 4097, 5_000_001):
        # The NaNs on both sides are not the tensor's.
        whole = torch.full((size + 2,), torch.nan, dtype=dtype, device="cuda")
        inner = whole[1:-1]
        for value in (0, torch.inf, -torch.inf, limits.max, limits.min):
            assert scan([inner.fill_(value)]) == [False], (dtype, size, value)
        nans = [torch.nan, -torch.nan] + [complex(0, torch.nan)] * dtype.is_complex
        for at in (0, size // 2, size - 1):
            for value in nans:
                inner.zero_()[at] = value
                assert scan([inner]) == [True], (dtype, size, at, value)

many = [torch.zeros(1 + at, dtype=DTYPES[at % 6], device="cuda") for at in range(250)]
for each in many[::7]:
    each[-1] = torch.nan
assert scan(many) == [at % 7 == 0 for at in range(250)]

cube = torch.zeros(3, 4, 5, device="cuda")
cube[2, 3, 4] = torch.nan
assert scan([cube.permute(2, 0, 1), cube[:2].mT, cube[2].expand(7, 4, 5)]) == [True, False, True]
assert scan([cube[..., :4]]) is None
assert first_with_nan([cube[..., :4], cube[:0], odd := cube[..., 4], cube]) is odd

with torch.cuda.stream(torch.cuda.Stream()):
    late = torch.zeros(4, device="cuda")
    torch.cuda._sleep(10**8)
    assert scan([late.div_(0)]) == [True]
