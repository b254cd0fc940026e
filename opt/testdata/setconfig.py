"""Writes setconfig.json: PyTorch's weight after its settings were edited midway.

    python setconfig.py > setconfig.json
"""

import json

import torch

Settings = dict[str, float | bool | tuple[float, float]]

CASES: dict[str, tuple[type[torch.optim.Optimizer], Settings, Settings]] = {
    "sgd": (torch.optim.SGD, {}, {"momentum": 0.9, "weight_decay": 0.1, "nesterov": True}),
    "adam": (torch.optim.Adam, {}, {"betas": (0.8, 0.95), "eps": 1e-3, "weight_decay": 0.1}),
    "adamw": (torch.optim.AdamW, {}, {"betas": (0.95, 0.9999), "weight_decay": 0.3}),
    "adagrad": (torch.optim.Adagrad, {}, {"lr_decay": 0.1, "eps": 1e-2}),
    "rmsprop": (torch.optim.RMSprop, {"momentum": 0.5}, {"alpha": 0.8, "momentum": 0.7}),
}


def run(rule: type[torch.optim.Optimizer], first: Settings, then: Settings) -> float:
    """Takes 20 steps on the gradient 1/(t+1), and edits the group after 10."""
    w = torch.ones(1, dtype=torch.float64, requires_grad=True)
    optimizer = rule([w], lr=0.1, **first)
    for t in range(20):
        if t == 10:
            optimizer.param_groups[0].update(then)
        w.grad = torch.full_like(w, 1 / (t + 1))
        optimizer.step()
    return w.item()


print(json.dumps({name: run(*case) for name, case in CASES.items()}, indent=1))
