"""Windows of AdamW in Optax, compiled by XLA, with every buffer donated that can be."""

import jax
import jax.numpy as jnp
import optax
from side import Inputs, Outcome, Side

Arrays = list[jax.Array]


def add(*batches: Arrays) -> Arrays:
    return [sum(rest, first) for first, *rest in zip(*batches)]


class WindowAtOnce(Side):
    """All micro-batches are at hand, so the whole window is one compiled function."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        s = self.settings
        count = s["MicroBatches"]
        if "grads" not in inputs.shared:
            inputs.shared["grads"] = [[jnp.array(a / count) for a in inputs.arrays[f"grads{k}"]] for k in range(count)]
        self.batches: list[Arrays] = inputs.shared["grads"]
        self.params = [jnp.array(a) for a in inputs.arrays["weights"]]
        rule = optax.chain(
            optax.clip_by_global_norm(s["MaxNorm"]),
            optax.adamw(s["LearningRate"], s["Beta1"], s["Beta2"], s["Eps"], weight_decay=s["WeightDecay"]),
        )
        self.state = rule.init(self.params)

        def update(params: Arrays, state: optax.OptState, *batches: Arrays) -> tuple[optax.Params, optax.OptState]:
            updates, state = rule.update(add(*batches), state, params)
            return optax.apply_updates(params, updates), state

        self.update = jax.jit(update, donate_argnums=(0, 1))

    def finish(self, *batches: Arrays) -> None:
        self.params, self.state = self.update(self.params, self.state, *batches)
        self.params[-1].block_until_ready()

    def call(self) -> None:
        self.finish(*self.batches)

    def outcome(self) -> Outcome:
        mean, square = (optax.tree_utils.tree_get(self.state, name) for name in ("mu", "nu"))
        return {"Weights": list(self.params), "ExpAvg": mean, "ExpAvgSq": square}


class Window(WindowAtOnce):
    """One micro-batch at a time. The first is free, and the last is fused with the update."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.add = jax.jit(add, donate_argnums=0)
        self.restart = jax.jit(lambda old, first: [jnp.copy(g) for g in first], donate_argnums=0, keep_unused=True)
        self.total = [jnp.zeros_like(p) for p in self.params]

    def prepare(self) -> None:
        self.total = jax.block_until_ready(self.restart(self.total, self.batches[0]))

    def call(self) -> None:
        for batch in self.batches[1:-1]:
            self.total = self.add(self.total, batch)
        self.finish(self.total, self.batches[-1])
