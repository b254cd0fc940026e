"""The recipe of examples/digits for Fashion-MNIST, in PyTorch. A call is one epoch."""

import gzip
import math
from pathlib import Path

import numpy as np
import torch
from side import Inputs, Side
from torch.nn import functional

SIZES, BATCH, VALID_BATCH, RATE = (784, 256, 128, 100, 10), 128, 256, 2e-3


def read(folder: str, part: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the images, already as floats, and the labels."""

    def body(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress(Path(folder, f"{part}-{name}-ubyte.gz").read_bytes()), "uint8", offset=header)

    images = torch.tensor(body("images-idx3", 16)).view(-1, SIZES[0]).float().div_(255)
    return images, torch.tensor(body("labels-idx1", 8)).long()


class Epoch(Side):
    @torch.inference_mode(False)
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.train, self.test = (read(self.settings["Data"], part) for part in ("train", "t10k"))
        torch.manual_seed(1)
        # Weights with a row for each input make a faster forward product than nn.Linear's.
        self.params: list[torch.Tensor] = []
        for rows, cols in zip(SIZES, SIZES[1:]):
            bound = math.sqrt(6 / rows)
            self.params += [torch.empty(rows, cols).uniform_(-bound, bound), torch.zeros(cols)]
        for p in self.params:
            p.requires_grad_()
        self.optimizer = torch.optim.AdamW(self.params, fused=True)
        self.step, self.steps = 0, self.settings["Epochs"] * math.ceil(len(self.train[1]) / BATCH)
        self.accuracy = 0.0

    def logits(self, x: torch.Tensor) -> torch.Tensor:
        for i in range(0, len(self.params) - 2, 2):
            x = torch.addmm(self.params[i + 1], x, self.params[i]).relu_()
        return torch.addmm(self.params[-1], x, self.params[-2])

    def rate(self) -> float:
        warmup = self.steps // 20
        if self.step < warmup:
            return RATE * (self.step + 1) / warmup
        return RATE * (1 + math.cos(math.pi * (self.step - warmup) / (self.steps - warmup))) / 2

    @torch.inference_mode(False)
    def learn(self) -> None:
        images, labels = self.train
        size = self.settings["MicroBatch"]
        for batch in torch.randperm(len(labels)).split(BATCH):
            for picks in batch.split(size):
                logits = self.logits(images.index_select(0, picks))
                loss = functional.cross_entropy(logits, labels.index_select(0, picks), reduction="sum")
                loss.backward(torch.tensor(1 / len(batch)))
            torch.nn.utils.clip_grad_norm_(self.params, 1.0, foreach=True)
            self.optimizer.param_groups[0]["lr"] = self.rate()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.step += 1

    def call(self) -> None:
        torch.set_flush_denormal(True)  # the moments of units that are always off decay that far
        self.learn()
        torch.set_flush_denormal(False)
        images, labels = self.test
        guesses = torch.cat([self.logits(x).argmax(1) for x in images.split(VALID_BATCH)])
        self.accuracy = (guesses == labels).float().mean().item()

    def note(self) -> str:
        return f"accuracy {self.accuracy:.4f}"
