"""The model of examples/gpt in PyTorch, trained with AdamW.

    python reference.py WEIGHTS.safetensors RUN.json

RUN.json holds the model's heads, the optimizer's settings, and each step's rate
and micro-batches. The script prints each step's loss. reference_test.go writes
both files and compares the losses; bench/peers imports this file to time it.
"""

import base64
import json
import sys
from typing import TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor

PADDING = -100  # the target that cross_entropy ignores

Weights = dict[str, Tensor]
Batch = tuple[Tensor, Tensor]  # inputs and targets, a row for each sequence


class Settings(TypedDict):
    Heads: int
    MaxNorm: float
    Beta1: float
    Beta2: float
    Eps: float
    WeightDecay: float


def squared_relu(x: Tensor) -> Tensor:
    return x.relu().square()


def summed_loss(w: Weights, heads: int, inputs: Tensor, targets: Tensor) -> Tensor:
    sequences, length = inputs.shape

    def norm(x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[1:])

    x = (F.embedding(inputs, w["tokens"]) + w["positions"][:length]).flatten(0, 1)
    for i in range(sum(name.endswith(".qkv") for name in w)):
        block = f"blocks.{i}."
        qkv = norm(x) @ w[block + "qkv"]
        q, k, v = (part.transpose(1, 2) for part in qkv.view(sequences, length, 3, heads, -1).unbind(2))
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = torch.addmm(x, y.transpose(1, 2).reshape(x.shape), w[block + "out"])
        hidden = squared_relu(norm(x) @ w[block + "up"])
        x = torch.addmm(x, hidden, w[block + "down"])
    logits = F.linear(norm(x), w["tokens"])
    return F.cross_entropy(logits, targets.flatten(), ignore_index=PADDING, reduction="sum")


def padded(encoded: list[str]) -> Batch:
    """Turns sequences, in base64 as Go's JSON has them, into one batch."""
    sequences = [torch.tensor(list(base64.b64decode(s))) for s in encoded]
    pad = torch.nn.utils.rnn.pad_sequence
    inputs = pad([s[:-1] for s in sequences], batch_first=True)
    return inputs, pad([s[1:] for s in sequences], batch_first=True, padding_value=PADDING)


class Trainer:
    def __init__(self, weights: Weights, settings: Settings) -> None:
        self.weights = {name: w.clone().requires_grad_() for name, w in weights.items()}
        self.settings = settings
        hidden = [w for name, w in self.weights.items() if name.startswith("blocks.")]
        rest = [self.weights["tokens"], self.weights["positions"]]
        self.optimizer = torch.optim.AdamW(
            [{"params": hidden, "weight_decay": settings["WeightDecay"]}, {"params": rest, "weight_decay": 0.0}],
            betas=(settings["Beta1"], settings["Beta2"]),
            eps=settings["Eps"],
            fused=True,
        )

    def step(self, window: list[Batch], rate: float) -> float:
        """Steps on the mean loss over all tokens of the window, and returns that."""
        tokens = sum(int((targets != PADDING).sum()) for _, targets in window)
        total = 0.0
        for inputs, targets in window:
            loss = summed_loss(self.weights, self.settings["Heads"], inputs, targets) / tokens
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(self.weights.values(), self.settings["MaxNorm"], foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total


def main(weights_path: str, run_path: str) -> None:
    from safetensors.torch import load_file  # bench/peers does without it

    torch.set_num_threads(1)
    with open(run_path, encoding="utf-8") as file:
        run = json.load(file)
    trainer = Trainer(load_file(weights_path), run["Settings"])
    for window, rate in zip(run["Windows"], run["Rates"], strict=True):
        print(trainer.step([padded(batch) for batch in window], rate))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
