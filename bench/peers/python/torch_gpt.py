"""One training step of the model of examples/gpt, from that example's reference.py."""

import gpt_reference
import torch
from side import Inputs, Outcome, Side
from torch.autograd.function import FunctionCtx


class SquaredReLU(torch.autograd.Function):
    """Makes fewer passes than autograd does for relu().square(), and overwrites its arguments."""

    @staticmethod
    def forward(ctx: FunctionCtx, x: torch.Tensor) -> torch.Tensor:
        positive = x.detach().relu_()
        ctx.save_for_backward(positive)
        return positive * positive

    @staticmethod
    def backward(ctx: FunctionCtx, dy: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(dy.new_zeros(()), dy, *ctx.saved_tensors, value=2, out=dy)


gpt_reference.squared_relu = SquaredReLU.apply


class Step(Side):
    @torch.inference_mode(False)
    def __init__(self, inputs: Inputs, batch_size: str) -> None:
        super().__init__(inputs)
        arrays = {name: torch.tensor(group[0]) for name, group in inputs.arrays.items()}
        weights = {name.removeprefix("weights."): w for name, w in arrays.items() if name.startswith("weights.")}
        self.trainer = gpt_reference.Trainer(weights, {**self.settings, "Heads": int(arrays["heads"])})
        batches = arrays["text"].split(int(batch_size))
        self.window = [(batch[:, :-1].contiguous(), batch[:, 1:].contiguous()) for batch in batches]

    @torch.inference_mode(False)
    def call(self) -> None:
        self.trainer.step(self.window, self.settings["LearningRate"])

    def outcome(self) -> Outcome:
        """Leaves out the weights, since Adam makes a full step of a gradient that is only rounding error."""
        state = [self.trainer.optimizer.state[w] for w in self.trainer.weights.values()]
        return {"ExpAvg": [s["exp_avg"] for s in state], "ExpAvgSq": [s["exp_avg_sq"] for s in state]}
