"""The runs that the reference scripts record, and that pytorch_test.go repeats.

Each takes 100 steps on one parameter. The gradient depends on the weights, so
that an error in one step carries into the next. The inputs are multiples of 1/64,
which both sides compute exactly.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field

import numpy as np

STEPS, RECORDED = 100, (1, 2, 10, 100)


def noise(step: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    i = np.arange(math.prod(shape))
    return np.asarray((((31 * step + 17 * i + 7 * step * i) % 201 - 100) / 64).reshape(shape), dtype)


@dataclass
class Case:
    name: str
    rule: str
    options: Mapping[str, object]
    lr: float
    shape: tuple[int, ...] = (7, 5)
    sparse: bool = False  # whether each step has three rows, which may repeat
    ramp: bool = False  # whether the rate rises for 8 steps, and is halved after step 50
    later: Mapping[str, object] = field(default_factory=dict)  # options that change after step 50

    def start(self, bits: int) -> np.ndarray:
        return noise(0, self.shape, np.dtype(f"float{bits}"))

    def steps(self) -> Iterator[tuple[int, float]]:
        """Yields each step's number and rate."""
        for step in range(1, STEPS + 1):
            yield step, self.lr * (min(step, 8) / (8 if step <= 50 else 16) if self.ramp else 1)

    def options_at(self, step: int) -> Mapping[str, object]:
        return {**self.options, **self.later} if step > 50 else self.options

    def gradient(self, step: int, w: np.ndarray) -> tuple[list[int] | None, np.ndarray]:
        """Returns the rows, or None for all, and their values."""
        index = [n % self.shape[0] for n in (step, 3 * step, step * step)] if self.sparse else None
        rows = w if index is None else w[index]
        return index, noise(step, rows.shape, w.dtype) + rows / 4


@dataclass
class Record:
    """The weights after some of the steps, and those for evaluation if they differ."""

    weights: dict[int, list[float]] = field(default_factory=dict)
    averages: dict[int, list[float]] = field(default_factory=dict)

    def add(self, step: int, weights: np.ndarray, average: np.ndarray | None = None) -> None:
        if step in RECORDED:
            self.weights[step] = weights.flatten().tolist()
            if average is not None:
                self.averages[step] = average.flatten().tolist()


def listing(cases: list[Case], run: Callable[[Case, int], Record]) -> str:
    """Returns the JSON member that holds each case in float32 and in float64, one to a line."""
    lines = [
        json.dumps(dict(name=c.name, lr=c.lr, shape=c.shape, sparse=c.sparse, ramp=c.ramp, bits=bits, **asdict(run(c, bits))))
        for c in cases
        for bits in (32, 64)
    ]
    return '"cases": [\n' + ",\n".join(lines) + "\n]"
