"""The forward and backward passes of one operation. See ../operations.go."""

import torch
from side import Inputs, Outcome, Side
from torch_setup import copies


class Operation(Side):
    @torch.inference_mode(False)
    def __init__(self, inputs: Inputs, name: str) -> None:
        super().__init__(inputs)
        (self.x,), (self.dy,) = copies(inputs, "x"), copies(inputs, "dy")
        self.layer = {"gelu": torch.nn.GELU(), "softmax": torch.nn.Softmax(1), "layer_norm": torch.nn.LayerNorm(self.x.shape[1])}[name]
        self.ones = torch.ones(()).expand_as(self.x)
        self.wanted = [self.x.requires_grad_(), *self.layer.parameters()]

    @torch.inference_mode(False)
    def call(self) -> None:
        self.grads = torch.autograd.grad(self.layer(self.x) * self.dy, self.wanted, self.ones)

    def outcome(self) -> Outcome:
        self.call()
        return {"Sum": [self.grads[0]]}
