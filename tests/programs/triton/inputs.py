"""The inputs of `running.py`. Each is exact in bfloat16."""

import numpy


def numbers(seed, *shape):
    return (numpy.random.RandomState(seed).randint(-16, 17, shape) / 8).astype("float32")


ROWS, COLUMNS, SCALE = 6, 1000, 0.5
LOGITS = numbers(1, ROWS, COLUMNS)
LEFT, RIGHT = numbers(2, 128, 128), numbers(3, 128, 128)
QUERIES, KEYS, VALUES = (numbers(seed, 2, 128, 64) for seed in (4, 5, 6))
