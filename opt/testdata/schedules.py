"""Takes the expected values of schedule_test.go and plateau_test.go from PyTorch.

    python schedules.py > schedules.json
"""

import json
from collections.abc import Callable

import torch
from torch.optim import SGD, Optimizer
from torch.optim import lr_scheduler as schedulers

LR = 0.3
STEPS = 40


def record(make: Callable[[Optimizer], schedulers.LRScheduler], setting: str = "lr") -> list[float]:
    optimizer = SGD([torch.zeros(1)], lr=LR, momentum=0.9)
    scheduler = make(optimizer)
    seen = [optimizer.param_groups[0][setting]]
    while len(seen) < STEPS:
        optimizer.step()
        scheduler.step()
        seen.append(optimizer.param_groups[0][setting])
    return seen


def sequence(o: Optimizer) -> schedulers.LRScheduler:
    phases = [schedulers.LinearLR(o, 0.1, 1.0, 5), schedulers.CosineAnnealingLR(o, 20, 0.01), schedulers.ExponentialLR(o, 0.8)]
    return schedulers.SequentialLR(o, phases, [5, 20])


def warmup_stable_decay(o: Optimizer) -> schedulers.LRScheduler:
    phases = [schedulers.LinearLR(o, 0.25, 1.0, 3), schedulers.ConstantLR(o, 1.0), schedulers.LinearLR(o, 1.0, 0.1, 10)]
    return schedulers.SequentialLR(o, phases, [4, 24])


def transformer(o: Optimizer) -> schedulers.LRScheduler:
    """PyTorch has no inverse square root. After 8 steps of warmup the rate is in proportion to 1/sqrt(step)."""
    return schedulers.LambdaLR(o, lambda step: (step + 1) / 8 if step < 8 else (8 / step) ** 0.5)


def metrics() -> list[float]:
    """Returns a noisy loss that falls, stalls, and falls again."""
    return [1 + 1 / (1 + min(n, 9)) - max(0, n - 45) / 100 + (7 * n % 11) / 200 for n in range(60)]


def plateau(scheduler: schedulers.ReduceLROnPlateau) -> list[float]:
    seen = []
    for loss in metrics():
        scheduler.step(loss if scheduler.mode == "min" else 3 - loss)
        seen.append(scheduler.get_last_lr()[0])
    return seen


def main() -> None:
    def fresh() -> Optimizer:
        return SGD([torch.zeros(1)], lr=LR)

    reduce = schedulers.ReduceLROnPlateau
    schedules = {
        "exponential": record(lambda o: schedulers.ExponentialLR(o, 0.93)),
        "polynomial": record(lambda o: schedulers.PolynomialLR(o, 30, 2.0)),
        "polynomial root": record(lambda o: schedulers.PolynomialLR(o, 33, 0.5)),
        "restarts": record(lambda o: schedulers.CosineAnnealingWarmRestarts(o, 7, eta_min=0.01)),
        "growing restarts": record(lambda o: schedulers.CosineAnnealingWarmRestarts(o, 3, 2)),
        "one cycle": record(lambda o: schedulers.OneCycleLR(o, LR, STEPS)),
        "one cycle, peak between steps": record(lambda o: schedulers.OneCycleLR(o, LR, STEPS, pct_start=0.11, div_factor=10, final_div_factor=3)),
        "one cycle momentum": record(lambda o: schedulers.OneCycleLR(o, LR, STEPS), "momentum"),
        "sequence": record(sequence),
        "warmup stable decay": record(warmup_stable_decay),
        "transformer": record(transformer),
    }
    plateaus = {
        "defaults": plateau(reduce(fresh())),
        "cooldown and floor": plateau(reduce(fresh(), factor=0.5, patience=2, cooldown=3, min_lr=0.01)),
        "maximize": plateau(reduce(fresh(), "max", factor=0.7, patience=1, threshold=0.02)),
        "absolute": plateau(reduce(fresh(), factor=0.9, patience=0, threshold=0.05, threshold_mode="abs")),
    }
    fields = {"torch": torch.__version__, "metrics": metrics(), "schedules": schedules, "plateaus": plateaus}
    print("{\n" + ",\n".join(f'"{name}": {json.dumps(value)}' for name, value in fields.items()) + "\n}")


main()
