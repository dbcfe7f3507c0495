"""A user's tests, which all pass by luck."""

import in_cupy


def test_before():
    in_cupy.launch("flag")


def test_racy():
    in_cupy.launch("last")


def test_overrun():
    in_cupy.launch("twice", y=in_cupy.cp.zeros(127, "float32"))


def test_after():
    in_cupy.launch("flag")
