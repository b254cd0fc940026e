"""The other libraries' side of the comparison: a child process that times itself.

    serve.py torch
    serve.py optax CORES

Each request is a line of JSON on stdin and each reply a line on stdout. Arrays
follow the line that announces them, as raw bytes. See ../child.go.
"""

import gc
import importlib
import json
import os
import re
import sys
import time

import numpy as np
from side import Inputs, Side

REQUESTS, REPLIES = sys.stdin.buffer, sys.stdout.buffer
sys.stdout = sys.stderr  # a stray print must not end up among the replies


def receive(shape: list[int], dtype: str) -> np.ndarray:
    array = np.empty(shape, dtype)
    if REQUESTS.readinto(memoryview(array).cast("B")) != array.nbytes:
        raise EOFError("an array was cut short")
    return array


def reply(fields: dict[str, object], *arrays: np.ndarray) -> None:
    REPLIES.write(json.dumps(fields).encode() + b"\n")
    for array in arrays:
        REPLIES.write(memoryview(array).cast("B"))
    REPLIES.flush()


def reply_outcome(side: Side) -> None:
    """Sends the side's result. Of millions of elements, every 31st is enough to compare."""
    whole = {name: [np.asarray(t).ravel() for t in part] for name, part in side.outcome().items()}
    stride = 31 if sum(a.size for a in whole.get("Weights", [])) > 1 << 20 else 1
    parts = {name: [a[::stride].astype("float32") for a in part] for name, part in whole.items()}
    sizes = [{"Name": name, "Sizes": [a.size for a in part]} for name, part in parts.items()]
    reply({"Parts": sizes, "Skip": stride - 1}, *(a for part in parts.values() for a in part))


def repeat(side: Side, length: int) -> float:
    """Returns the mean nanoseconds of the calls made in length, at least one."""
    clock, charged, calls = time.perf_counter_ns, 0, 0
    end = clock() + length
    while calls == 0 or clock() < end:
        side.prepare()
        begin = clock()
        side.call()
        charged += clock() - begin
        calls += 1
    return charged / calls


def turn(side: Side, length: int, slow_call: int) -> float:
    """The same as Work.Turn in package rounds."""
    mean = repeat(side, length // 4)
    return repeat(side, length) if length > 0 and mean < slow_call else mean


def settle() -> None:
    """Waits for this process's threads to stop spinning, or they would slow the next side."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.012)  # longer than a scheduler tick, at which CPU time is counted
        if time.process_time() - before < 0.001:
            return
    raise RuntimeError("the threads never go idle: unset OMP_WAIT_POLICY and KMP_LIBRARY")


def serve(library: str) -> None:
    module = importlib.import_module(library + "_setup")
    reply(module.about())
    inputs = Inputs(1, {}, {})
    sides: dict[str, Side] = {}
    for request in map(json.loads, REQUESTS):
        name = request.get("Side")
        if name and name not in sides:
            path, kind, *arguments = re.split("[.:]", name)
            sides[name] = getattr(importlib.import_module(path), kind)(inputs, *arguments)
        match request["Op"]:
            case "load":
                sides.clear()
                inputs = Inputs(request["Threads"], request["Settings"], {})
                gc.collect()
                for group in request["Groups"] or []:
                    inputs.arrays[group["Name"]] = [receive(shape, group["Type"]) for shape in group["Shapes"]]
                module.set_threads(inputs.threads)
                settle()
                reply({})
            case "turn":
                nanoseconds = turn(sides[name], request["Length"], request["SlowCall"])
                if inputs.threads > 1:
                    settle()
                reply({"Nanoseconds": nanoseconds})
            case "note":
                reply({"Note": sides[name].note()})
            case "outcome":
                reply_outcome(sides[name])


if __name__ == "__main__":
    gc.disable()
    if len(sys.argv) > 2:  # XLA starts a thread for each core that it may use
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(sys.argv[2]) :])
    serve(sys.argv[1])
