"""Sets PyTorch up, and gives its sides their inputs as tensors."""

import re
import sys
from importlib import metadata
from pathlib import Path

import torch
from side import Inputs

# Only the side that runs a backward pass leaves inference mode.
INFERENCE = torch.inference_mode()
INFERENCE.__enter__()

Tensors = list[torch.Tensor]

# Where a conda environment has it.
OPENBLAS = Path(sys.prefix, "lib", "libopenblas.so.0")


def about() -> dict[str, str | list[str]]:
    found = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
    others = [f"{d.name} {d.version}" for name in ("transformers", "peft") for d in metadata.distributions(name=name)]
    return {"Libraries": [f"PyTorch {torch.__version__}", *others], "BLAS": found[1] if found else ""}


def set_threads(threads: int) -> None:
    # OpenBLAS 0.3.34 follows this. Told a number itself, it hangs when attention calls it from several threads.
    torch.set_num_threads(threads)


def copies(inputs: Inputs, name: str) -> Tensors:
    """Returns new tensors, from PyTorch's allocator."""
    return [torch.from_numpy(array).clone() for array in inputs.arrays[name]]


def micro_batches(inputs: Inputs, name: str, scale: float = 1) -> list[Tensors]:
    """Returns tensors for each micro-batch, which all sides share and none changes.

    Users divide the loss by the number of micro-batches, so the scale is free.
    """
    if name not in inputs.shared:
        inputs.shared[name] = [copies(inputs, f"{name}{k}") for k in range(inputs.settings["MicroBatches"])]
        for batch in inputs.shared[name]:
            torch._foreach_mul_(batch, scale)
    return inputs.shared[name]
