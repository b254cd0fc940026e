"""One step of PyTorch's other update rules, with their default settings."""

import torch
from side import Inputs, Outcome, Side
from torch_setup import copies


class Stepping(Side):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.params, self.grads = copies(inputs, "weights"), copies(inputs, "grads0")

    def outcome(self) -> Outcome:
        return {"Weights": list(self.params)}


class Single(Stepping):
    """The rule that the settings name, one tensor at a time. None of them has a fused form."""

    foreach = False

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        for p, g in zip(self.params, self.grads):
            p.grad = g
        rule = getattr(torch.optim, self.settings["Rule"])
        self.optimizer = rule(self.params, lr=self.settings["LearningRate"], foreach=self.foreach)

    def call(self) -> None:
        self.optimizer.step()


class Foreach(Single):
    foreach = True


class Muon(Stepping):
    """Muon on square matrices in float32, into buffers. torch.optim.Muon works in bfloat16."""

    MOMENTUM, DECAY, EPS, STEPS = 0.95, 0.1, 1e-7, 5
    A, B, C = 3.4445, -4.7750, 2.0315

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.momenta = [torch.zeros_like(p) for p in self.params]
        self.scratch = [torch.empty_like(self.params[0]) for _ in range(4)]

    def call(self) -> None:
        lr = self.settings["LearningRate"]
        x, following, gram, poly = self.scratch
        for p, g, m in zip(self.params, self.grads, self.momenta):
            m.lerp_(g, 1 - self.MOMENTUM)
            torch.lerp(g, m, self.MOMENTUM, out=x)
            x.div_(x.norm().clamp_(min=self.EPS))
            for _ in range(self.STEPS):
                torch.mm(x, x.T, out=gram)
                torch.addmm(gram, gram, gram, beta=self.B, alpha=self.C, out=poly)
                poly.diagonal().add_(self.A)
                torch.mm(poly, x, out=following)
                x, following = following, x
            p.mul_(1 - lr * self.DECAY).sub_(x, alpha=lr)
