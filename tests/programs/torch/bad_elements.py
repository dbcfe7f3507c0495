"""`bad_elements.py CASE` gives one of PyTorch's ops an element that it does not take."""

import sys

import torch
import torch.nn.functional as F

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def ids(*shape, at, value):
    made = torch.zeros(shape, dtype=torch.int64)
    made[at] = value
    return made.to(DEVICE)


def embedding(x):
    model = torch.nn.ModuleDict({"words": torch.nn.Embedding(128, 4)}).to(DEVICE)
    batch = {"ids": ids(4, 16, at=(1, 5), value=130)}
    return model.words(batch["ids"])  # @embedding


def indexing(x):
    columns = ids(3, at=2, value=-9)
    return x[..., columns]  # @indexing


def assigning(x):
    rows = ids(3, at=slice(1, 3), value=4)
    x[rows, None, 1] = 0  # @assigning


def gather(x):
    chosen = ids(4, at=3, value=8)
    return x.gather(-1, chosen[:, None])  # @gather


def scatter(x):
    places = ids(2, 8, at=(1, 7), value=-1)
    return x.scatter_add_(dim=0, index=places, src=x + 1)  # @scatter


def shifted(x):
    rows = ids(2, at=1, value=3)
    return torch.index_select(x, 0, rows + 1)  # @shifted


def loss(x):
    labels = ids(2, 2, at=(slice(None), 0), value=torch.tensor([-100, 8]))
    return F.cross_entropy(x.view(-1, 8), labels.view(-1))  # @loss


def binary(x):
    x[2, 3] = 1.5
    return F.binary_cross_entropy(x, torch.zeros_like(x))  # @binary


def sampling(x):
    x[3, 1] = torch.nan
    return torch.multinomial(x, 1)  # @sampling


def other(x):
    flag = x[0, :1] < 0
    torch._assert_async(flag)  # @other


def backward(x):
    rows = ids(3, at=0, value=1)
    total = x.requires_grad_().gather(0, rows[None]).sum()
    rows.data[2] = 99
    total.backward()  # @backward


def fine(x):
    rows = ids(3, at=0, value=-4)
    return x[rows]  # @fine


if __name__ == "__main__":
    globals()[sys.argv[1]](torch.full((4, 8), 0.5, device=DEVICE))
    torch.ones(1, device=DEVICE).item()
