"""Takes the expected values of pytorch_test.go from PyTorch.

    python reference.py > reference.json

cases.py describes the runs. PyTorch's Muon multiplies in bfloat16, so it is run
once as it is, and otherwise with its iteration transcribed in the element type.
"""

import json
import sys
from collections.abc import Callable
from unittest import mock

import torch

from cases import Case, Record, listing

MUON_OPTIONS = dict(momentum=0.8, nesterov=False, weight_decay=0.0, ns_steps=3, ns_coefficients=(2.0, -1.5, 0.5))

CASES = [
    Case("sgd", "SGD", {}, 0.05),
    Case("sgd momentum", "SGD", dict(momentum=0.9, dampening=0.2, weight_decay=0.01), 0.02),
    Case("sgd nesterov", "SGD", dict(momentum=0.8, nesterov=True, weight_decay=0.1), 0.02),
    Case("adam", "Adam", {}, 0.01),
    Case("adam l2", "Adam", dict(betas=(0.8, 0.95), eps=1e-3, weight_decay=0.1), 0.01),
    Case("adam amsgrad", "Adam", dict(betas=(0.9, 0.5), amsgrad=True), 0.01),
    Case("adamw", "AdamW", {}, 0.01),
    Case("adamw amsgrad", "AdamW", dict(betas=(0.0, 0.9), weight_decay=0.3, amsgrad=True), 0.01),
    Case("adagrad", "Adagrad", {}, 0.1),
    Case("adagrad decays", "Adagrad", dict(lr_decay=0.05, weight_decay=0.1, initial_accumulator_value=0.5), 0.1),
    Case("rmsprop", "RMSprop", {}, 0.01),
    Case("rmsprop centered", "RMSprop", dict(alpha=0.9, centered=True, weight_decay=0.1), 0.01),
    Case("rmsprop momentum", "RMSprop", dict(momentum=0.7, centered=True, eps=1e-4), 0.003),
    Case("sparse sgd", "SGD", {}, 0.05, sparse=True),
    Case("sparse adagrad", "Adagrad", dict(lr_decay=0.01), 0.1, sparse=True),
    Case("sparse adam", "SparseAdam", dict(eps=1e-20), 0.01, sparse=True),
    Case("nadam", "NAdam", {}, 0.01),
    Case("nadam l2", "NAdam", dict(betas=(0.0, 0.95), eps=1e-3, weight_decay=0.1), 0.01, later=dict(betas=(0.7, 0.8))),
    Case("nadam decoupled", "NAdam", dict(momentum_decay=0.5, weight_decay=0.2, decoupled_weight_decay=True), 0.01, ramp=True),
    Case("radam", "RAdam", {}, 0.01),
    Case("radam l2", "RAdam", dict(betas=(0.8, 0.6), eps=1e-3, weight_decay=0.1), 0.01, later=dict(betas=(0.9, 0.99))),
    Case("radam decoupled", "RAdam", dict(betas=(0.8, 0.9), eps=0.1, weight_decay=0.2, decoupled_weight_decay=True), 0.01, ramp=True),
    Case("adamax", "Adamax", {}, 0.01),
    Case("adamax l2", "Adamax", dict(betas=(0.8, 0.9), eps=0.1, weight_decay=0.1), 0.01, later=dict(betas=(0.99, 0.5))),
    Case("adadelta", "Adadelta", {}, 1.0),
    Case("adadelta l2", "Adadelta", dict(rho=0.5, eps=1e-3, weight_decay=0.1), 0.5, ramp=True),
    Case("adafactor", "Adafactor", {}, 0.01),
    Case("adafactor vector", "Adafactor", {}, 0.01, shape=(35,)),
    Case("adafactor tall", "Adafactor", dict(weight_decay=0.1, d=1.1), 0.02, shape=(67, 2), ramp=True),
    Case("adafactor stack", "Adafactor", dict(beta2_decay=-0.3), 0.2, shape=(2, 2, 3, 4), later=dict(beta2_decay=0.0)),
    Case("adafactor floors", "Adafactor", dict(eps=(0.9, 2.0)), 0.01),
    Case("adafactor long lines", "Adafactor", dict(eps=(0.9, 1e-3), weight_decay=0.1), 0.01, shape=(2, 2, 17)),
    Case("adafactor vector floors", "Adafactor", dict(eps=(0.9, 2.0), weight_decay=0.1), 0.01, shape=(35,)),
    Case("muon", "Muon", {}, 0.02),
    Case("muon wide", "Muon", dict(adjust_lr_fn="match_rms_adamw", eps=3.0), 0.02, shape=(4, 9), ramp=True),
    Case("muon options", "Muon", MUON_OPTIONS, 0.02, shape=(6, 6), later=dict(momentum=0.5)),
    Case("sparse muon", "Muon", {}, 0.02, sparse=True),
    Case("bfloat16 muon", "Muon", {}, 0.02),
]


def newton_schulz(m: torch.Tensor, coefficients: tuple[float, float, float], steps: int, eps: float) -> torch.Tensor:
    """Computes the iteration as the paper defines it: a polynomial in each singular value."""
    a, b, c = coefficients
    u, s, vh = torch.linalg.svd(m.double() / max(m.double().norm().item(), eps), full_matrices=False)
    for _ in range(steps):
        s = a * s + b * s**3 + c * s**5
    return ((u * s) @ vh).to(m.dtype)


def run(case: Case, bits: int) -> Record:
    dtype = {32: torch.float32, 64: torch.float64}[bits]
    torch.set_default_dtype(dtype)  # NAdam keeps its product of momenta in this type.
    w = torch.tensor(case.start(bits), requires_grad=True)
    optimizer = getattr(torch.optim, case.rule)([w], lr=case.lr, **case.options)
    record = Record()
    for step, lr in case.steps():
        optimizer.param_groups[0].update(case.options_at(step), lr=lr)
        index, values = case.gradient(step, w.detach().numpy())
        w.grad = torch.tensor(values) if index is None else torch.sparse_coo_tensor([index], values, w.shape)
        if case.rule == "Muon":
            w.grad = w.grad.to_dense()
        if case.rule == "Muon" and not case.name.startswith("bfloat16"):
            with mock.patch("torch.optim._muon._zeropower_via_newtonschulz", newton_schulz):
                optimizer.step()
        else:
            optimizer.step()
        record.add(step, w.detach().numpy())
    return record


def rates(make: Callable[[torch.optim.Optimizer], torch.optim.lr_scheduler.LRScheduler]) -> list[float]:
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.3)
    scheduler, seen = make(optimizer), []
    for _ in range(41):
        seen.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    return seen


def main() -> None:
    schedulers = torch.optim.lr_scheduler
    lines = [f'"torch": {json.dumps(torch.__version__)}']
    lines.append(listing(CASES, run))
    lines.append('"schedules": ' + json.dumps({
        "cosine": rates(lambda o: schedulers.CosineAnnealingLR(o, 40, eta_min=0.01)),
        "linear": rates(lambda o: schedulers.LinearLR(o, 1.0, 0.1, 30)),
        "step": rates(lambda o: schedulers.StepLR(o, 7, 0.6)),
    }))
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")


main()
