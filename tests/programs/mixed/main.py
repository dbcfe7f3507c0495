"""Python that calls C. The argument names the function to run."""

import ctypes
import heapq
import json
import os
import signal
import sys
import threading
import time

import native


def double(number):
    label = "doubling"  # @double
    result = native.scale(number)  # @scale
    total = result + 1  # @after_scale
    print(label, total)  # @report
    return total


def plain():
    numbers = {"first": [3, 4]}  # @numbers
    first = double(numbers["first"][0])  # @first
    text = json.dumps(first)  # @library
    print("done;", text)  # @semicolon


def loop():
    for turn in range(5):
        native.scale(turn)  # @turn


def laps():
    for lap in range(300):
        double(lap)
        time.sleep(0.002)


def refused():
    try:
        native.refuse()
    except KeyError as error:
        print("caught", error)  # @caught


def foreign():
    halve = ctypes.CDLL(native.__file__).halve
    halve.restype = ctypes.c_double
    half = halve(ctypes.c_double(5))
    print("half", half)  # @half


def nested():
    native.call(lambda: double(-7))  # @nested


def through_library():
    least = heapq.nsmallest(2, [5, 4, 3], key=native.scale)
    print(least)  # @least


def threaded():
    worker = threading.Thread(target=double, args=[10], name="worker")
    worker.start()
    worker.join()  # @join


def busy():
    print("ready")
    turns = 0
    while turns >= 0:
        turns += 1  # @busy


def sleeping():
    print("ready")
    input()  # @input
    print("awake")  # @awake


def waking():
    threading.Thread(target=sleeping).start()
    time.sleep(0.3)
    native.scale(1)


def timing_out():
    def time_out(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, time_out)
    try:
        native.scale(1)
        print("in time")
    except TimeoutError:
        print("timed out")


def spinning():
    print("ready")
    native.spin()  # @spin
    print("spun")  # @spun


def crashing():
    native.crash()  # @crash


def raising():
    raise ValueError("on purpose")  # @raising


def forking():
    if (child := os.fork()) == 0:
        double(1)
        os._exit(0)
    os.waitpid(child, 0)
    double(2)


def racing():
    # A thread in C code runs on while Python is stopped.
    library = ctypes.CDLL(native.__file__)
    threading.Thread(target=library.halve_input, name="worker").start()
    while not ctypes.c_int.in_dll(library, "is_reading"):
        time.sleep(0.01)
    print("racing")  # @racing


globals()[sys.argv[1]]()  # @main
