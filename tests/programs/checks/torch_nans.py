"""NaNs in PyTorch's own ops, on the device that is named. The correct cases run first."""

import sys

import torch
from torch.nn import functional

torch.set_default_device(sys.argv[1])
torch.manual_seed(0)


def ramp(**options):
    return torch.tensor([2.0, 1.0, 0.0, -1.0], **options)


def attention(is_safe):
    scores = torch.ones(3, 4)
    scores[1, : 3 if is_safe else 4] = -torch.inf
    weights = scores.softmax(1)  # @softmax
    return (weights @ torch.ones(4, 2)).sum().item()  # @read


def normalise(epsilon):
    x = torch.stack([ramp(), torch.zeros(4)])
    unit = x / (x.norm(dim=1, keepdim=True) + epsilon)  # @normalise
    return str(unit)  # @printed


def train(loss_of):
    weight = torch.nn.Parameter(ramp())
    optimiser = torch.optim.AdamW([weight, *torch.nn.Linear(2, 2).parameters()], foreach=True)
    loss_of(weight).sum().backward()
    optimiser.step()  # @step
    return weight.tolist()


def distance(weight, epsilon=0.0):
    return (weight * weight + epsilon).sqrt()  # @distance


def masked_root(weight):
    return torch.where(weight > 0, (weight - 0.5).sqrt(), 0)  # @masked


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.factor = factor
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return gradient * 0 * context.factor, None  # @custom


def in_place(divisor):
    return torch.zeros(2).div_(divisor).sum().item()  # @in_place


def entropy(floor):
    p = ramp().relu()
    terms = p * p.clamp(min=floor).log()  # @entropy
    assert not terms.isnan().any()


def statistics(value):
    x = torch.tensor([[1.0, 2.0], [3.0, value]])
    return torch.nn.BatchNorm1d(2)(x).sum().item()  # @statistics


def spectrum(shift):
    roots = (ramp() + shift).sqrt()  # @spectrum
    logs = (ramp() + shift).log()  # @mixed
    return torch.fft.rfft(roots.flip(0) + logs).abs().sum().item()


def overflow():
    weight = torch.nn.Parameter(ramp())
    optimiser, scaler = torch.optim.SGD([weight], 0.1), torch.amp.GradScaler(sys.argv[1])
    scaler.scale((weight.half() * ramp().half()).float().sum()).backward()
    scaler.unscale_(optimiser)
    norm = torch.nn.utils.clip_grad_norm_([weight], 1).item()
    scaler.step(optimiser)
    return norm, weight


logs = ramp().log()
results = [
    attention(True),
    normalise(1e-6),
    train(lambda weight: distance(weight, 1e-6)),
    train(lambda weight: masked_root(weight.clamp(min=1))),
    train(lambda weight: Scale.apply(weight, 1.0)),
    in_place(2),
    entropy(1e-9),
    torch.where(ramp() > 0, logs, 0).tolist(),
    [each.item() for each in (logs.nanmean(), logs[:2].sum(), logs.nan_to_num().max())],
    torch.full((2,), torch.nan).tolist(),
    functional.cross_entropy(torch.tensor([[0, -torch.inf]]), torch.tensor([0])).item(),
    torch.func.vmap(torch.func.grad(torch.sin))(ramp()).tolist(),
    torch.compile(lambda x: x.sin() * 2, backend="aot_eager", fullgraph=True)(ramp()).tolist(),
    torch.autograd.grad((x := torch.rand(50, requires_grad=True)).prod(), x)[0].tolist(),
    statistics(4.0),
    spectrum(2),
    torch.cond(ramp().sum() > 0, torch.sin, torch.cos, [ramp()]).tolist(),
    torch.autograd.functional.jacobian(torch.sin, ramp(), vectorize=True).tolist(),
    scaled := overflow(),
]
print(results, "twins done", flush=True)

attention(False)
attention(False)
normalise(0)
train(distance)
train(masked_root)
train(lambda weight: Scale.apply(weight, torch.inf))
in_place(0)
statistics(torch.inf)
spectrum(0)
entropy(0)
