"""What every side in a child process has in common."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# The parts of a result, named as in the Go type workload.Outcome, each a list of tensors.
Outcome = dict[str, list[ArrayLike]]


@dataclass
class Inputs:
    """A row's settings and named lists of arrays, which its sides share."""

    threads: int
    settings: dict[str, Any]  # decoded JSON
    arrays: dict[str, list[np.ndarray]]
    shared: dict[str, Any] = field(default_factory=dict)  # the arrays in a library's own type


class Side:
    """One way of doing a row's work."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.settings = inputs.settings

    def prepare(self) -> None:
        """Does what a backward pass would have done, off the clock."""

    def call(self) -> None:
        raise NotImplementedError

    def outcome(self) -> Outcome:
        raise NotImplementedError

    def note(self) -> str:
        """Says what a reader should know of the calls so far."""
        return ""
