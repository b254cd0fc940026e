"""Steps and windows of AdamW in PyTorch, and of SparseAdam on a table."""

import torch
from side import Inputs, Outcome, Side
from torch_setup import Tensors, copies, micro_batches


class Optimized(Side):
    """A side whose moments are in a torch.optim optimizer."""

    optimizer: torch.optim.Optimizer

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        s = self.settings
        self.params = copies(inputs, "weights")
        self.adam = {"lr": s["LearningRate"], "betas": (s["Beta1"], s["Beta2"]), "eps": s["Eps"]}

    def outcome(self) -> Outcome:
        state = [self.optimizer.state[p] for p in self.params]
        return {
            "Weights": list(self.params),
            "ExpAvg": [s["exp_avg"] for s in state],
            "ExpAvgSq": [s["exp_avg_sq"] for s in state],
        }


class Public(Optimized):
    """AdamW(fused=True), after clip_grad_norm_ if there is a clip."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.grads = [torch.zeros_like(p) for p in self.params]
        for p, g in zip(self.params, self.grads):
            p.grad = g
        self.optimizer = torch.optim.AdamW(self.params, **self.adam, weight_decay=self.settings["WeightDecay"], fused=True)

    def update(self, clip: bool) -> None:
        if clip:
            torch.nn.utils.clip_grad_norm_(self.params, self.settings["MaxNorm"], foreach=True)
        self.optimizer.step()


class Direct(Side):
    """The kernel behind fused=True, with one step counter for all tensors.

    It divides by grad_scale, which saves the clip its own pass.
    """

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.params = copies(inputs, "weights")
        self.grads, self.means, self.squares = ([torch.zeros_like(p) for p in self.params] for _ in range(3))
        self.step, self.one = torch.zeros(()), torch.ones(())
        self.tensors = (self.params, self.grads, self.means, self.squares, [], [self.step] * len(self.params))
        s = self.settings
        self.options = {
            "lr": s["LearningRate"], "beta1": s["Beta1"], "beta2": s["Beta2"], "eps": s["Eps"],
            "weight_decay": s["WeightDecay"], "amsgrad": False, "maximize": False,
        }  # fmt: skip

    def update(self, clip: bool) -> None:
        grad_scale = None
        if clip:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(self.grads)))
            grad_scale = norm.div_(self.settings["MaxNorm"]).clamp_(min=1.0)
        self.step.add_(self.one)
        torch._fused_adamw_(*self.tensors, **self.options, grad_scale=grad_scale)

    def outcome(self) -> Outcome:
        return {"Weights": list(self.params), "ExpAvg": list(self.means), "ExpAvgSq": list(self.squares)}


class Gradients(Side):
    """A way of making the gradients. A side is one of these mixed with Public or Direct."""

    grads: Tensors
    clip = True

    def accumulate(self) -> None:
        """Fills self.grads."""

    def call(self) -> None:
        self.accumulate()
        self.update(self.clip)  # type: ignore[attr-defined]


class Given(Gradients):
    """One gradient that is already there."""

    clip = False

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        torch._foreach_copy_(self.grads, copies(inputs, "grads0"))


class Added(Gradients):
    """Autograd hands its first gradient over as .grad, so that one is free."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.batches = micro_batches(inputs, "grads", 1 / self.settings["MicroBatches"])

    def prepare(self) -> None:
        torch._foreach_copy_(self.grads, self.batches[0])

    def accumulate(self) -> None:
        for batch in self.batches[1:]:
            torch._foreach_add_(self.grads, batch)


class Stacked(Gradients):
    """All micro-batches are at hand, already stacked, and are summed in one pass."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        if "stacked" not in inputs.shared:
            batches = micro_batches(inputs, "grads", 1 / self.settings["MicroBatches"])
            inputs.shared["stacked"] = [torch.stack(tensors) for tensors in zip(*batches)]
        self.stacks = inputs.shared["stacked"]

    def accumulate(self) -> None:
        for stack, g in zip(self.stacks, self.grads):
            torch.sum(stack, 0, out=g)


class Multiplied(Gradients):
    """Each layer's xᵀ·dy goes straight into .grad, which the first one overwrites."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        xs = micro_batches(inputs, "x")
        dys = micro_batches(inputs, "dy", 1 / sum(len(x[0]) for x in xs))
        self.products = [
            (g, x.T, dy, min(k, 1)) for k in range(len(xs)) for g, x, dy in zip(self.grads, xs[k], dys[k])
        ]

    def accumulate(self) -> None:
        for g, x, dy, beta in self.products:
            g.addmm_(x, dy, beta=beta)


class Step(Given, Public): ...


class DirectStep(Given, Direct): ...


class Window(Added, Public): ...


class DirectWindow(Added, Direct): ...


class StackedWindow(Stacked, Public): ...


class DirectStackedWindow(Stacked, Direct): ...


class LayersWindow(Multiplied, Public): ...


class DirectLayersWindow(Multiplied, Direct): ...


class SparseWindow(Optimized):
    """Adds up uncoalesced sparse gradients, as autograd does for an embedding."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.optimizer = torch.optim.SparseAdam(self.params, **self.adam)
        count = self.settings["MicroBatches"]
        self.values = [batch[0] for batch in micro_batches(inputs, "grads", 1 / count)]
        indexes = copies(inputs, "index")
        self.indexes = [indexes[i : i + count] for i in range(0, len(indexes), count)]
        self.windows = 0

    def sparse(self, index: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return torch.sparse_coo_tensor(index, values, self.params[0].shape, check_invariants=False)

    def prepare(self) -> None:
        self.index = self.indexes[self.windows % len(self.indexes)]
        self.windows += 1
        self.grads = [self.sparse(i, v) for i, v in zip(self.index, self.values)]
        self.grads[0] = self.grads[0].clone()

    def total(self) -> torch.Tensor:
        total = self.grads[0]
        for g in self.grads[1:]:
            total.add_(g)
        return total

    def call(self) -> None:
        self.params[0].grad = self.total()
        self.optimizer.step()


class JoinedSparseWindow(SparseWindow):
    """Joins the micro-batches end to end, and leaves the sums to coalesce()."""

    def total(self) -> torch.Tensor:
        return self.sparse(torch.cat(self.index, dim=1), torch.cat(self.values))
