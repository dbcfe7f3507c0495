"""Prints the seconds that a transformer's training step takes, and the GPU memory in use."""

import time

import torch

layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randn(32, 256, 512, device="cuda")
times = []
for _ in range(8):
    began = time.perf_counter()
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(batch).square().mean()
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    torch.cuda.synchronize()
    times.append(time.perf_counter() - began)
free, total = torch.cuda.mem_get_info()
print("step", min(times), total - free)
