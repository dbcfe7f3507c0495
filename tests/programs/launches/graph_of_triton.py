import in_graph
import torch
import triton
import triton.language as tl


@triton.jit
def count(x):
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.store(x + i, tl.load(x + i) + 1)  # @store


values, stream = torch.arange(64.0).cuda(), torch.cuda.Stream()
torch.cuda.synchronize()
torch.cuda.set_stream(stream)
in_graph.run(lambda: count[(2,)](values), stream.cuda_stream)
print(float(values.cpu().sum()))
