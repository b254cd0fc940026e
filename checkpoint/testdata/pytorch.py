"""The Python side of pytorch_test.go. It runs the snippets of docs/pytorch.md.

    pytorch.py DOCS FOLDER

The test says which files it leaves in FOLDER, and which it expects back.
"""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn, optim

SECTIONS = dict(section.split("\n", 1) for section in Path(sys.argv[1]).read_text("utf-8").split("\n## "))
FOLDER = Path(sys.argv[2])


def run_snippet(heading: str, folder: Path, **variables: object) -> None:
    (snippet,) = re.findall(r"```python\n(.*?)```", SECTIONS[heading], re.DOTALL)
    with contextlib.chdir(folder):
        exec(snippet, variables)


def ramp(shape: torch.Size, start: int) -> torch.Tensor:
    """Eighths that even bfloat16 holds exactly, as ramp in the test makes them."""
    return ((torch.arange(shape.numel()) * 7 + start) % 23 - 11).reshape(shape) / 8


def fill(model: nn.Module) -> nn.Module:
    for start, (_, p) in enumerate(sorted(model.named_parameters())):
        p.data.copy_(ramp(p.shape, start))
    return model


def tied_model() -> nn.Module:
    inner = nn.ModuleDict({"embed": nn.Embedding(5, 3), "hidden": nn.Linear(3, 2), "output": nn.Linear(3, 5, bias=False)})
    inner.output.weight = inner.embed.weight
    inner.scale = nn.Parameter(torch.zeros(()))
    return nn.ModuleDict({"model": inner})


def write_weights(folder: Path) -> None:
    model = fill(tied_model()).bfloat16()
    run_snippet("Loading weights", folder, model=model)
    (folder / "extras").mkdir()
    run_snippet("Loading weights", folder / "extras", model=with_extras(model, model.model.hidden.weight))

    # Shards as huggingface_hub writes them, with the alias in the index's metadata.
    tensors = {name: t.half() for name, t in model.state_dict().items() if name != "model.output.weight"}
    weight_map = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for shard in set(weight_map.values()):
        save_file({name: t for name, t in tensors.items() if weight_map[name] == shard}, folder / shard, {"format": "pt"})
    metadata = {"total_size": sum(t.nbytes for t in tensors.values()), "model.output.weight": "model.embed.weight"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": metadata, "weight_map": weight_map}, indent=2))


def check_exports(folder: Path) -> None:
    model = tied_model()
    run_snippet("Exporting weights", folder, model=with_extras(model, model.model.hidden.weight))
    torch.testing.assert_close(model.state_dict(), fill(tied_model()).state_dict(), rtol=0, atol=0)
    with safe_open(folder / "tuned.safetensors", "pt") as f:
        assert f.metadata() == {"format": "pt"}, f.metadata()

    values = load_file(folder / "F32.safetensors")["values"]
    for name, dtype in {"F64": torch.float64, "F16": torch.float16, "BF16": torch.bfloat16}.items():
        torch.testing.assert_close(load_file(folder / f"{name}.safetensors")["values"], values.t().to(dtype), rtol=0, atol=0)


RULES: dict[str, Callable[[Iterable[nn.Parameter]], optim.Optimizer]] = {
    "SGD": lambda ps: optim.SGD(ps, 0.05),
    "SGD with momentum": lambda ps: optim.SGD(ps, 0.05, momentum=0.9, dampening=0.5),
    "Adam": lambda ps: optim.Adam(ps, 0.05),
    "AMSGrad": lambda ps: optim.Adam(ps, 0.05, amsgrad=True),
    "AdamW": lambda ps: optim.AdamW(ps, 0.05),
    "NAdam": lambda ps: optim.NAdam(ps, 0.05),
    "RAdam": lambda ps: optim.RAdam(ps, 0.05),
    "Adamax": lambda ps: optim.Adamax(ps, 0.05),
    "Adagrad": lambda ps: optim.Adagrad(ps, 0.05, lr_decay=0.1, initial_accumulator_value=0.5),
    "Adadelta": lambda ps: optim.Adadelta(ps, 0.05),
    "RMSprop": lambda ps: optim.RMSprop(ps, 0.05, momentum=0.5, centered=True),
    "Adafactor": lambda ps: optim.Adafactor(ps, 0.05),
    "Muon": lambda ps: optim.Muon([p for p in ps if p.dim() == 2], 0.05),
}


def with_extras(model: nn.ModuleDict, tied_to: nn.Parameter) -> nn.Module:
    """Adds what the Go program lacks: a frozen layer, buffers, and a tied name that PyTorch lists first."""
    extras = nn.ModuleDict({"frozen": fill(nn.Linear(2, 2)).requires_grad_(False), "norm": nn.BatchNorm1d(2, affine=False)})
    extras.tied = tied_to
    extras.update(model)
    return extras


def new_run(rule: str) -> dict[str, nn.Module | optim.Optimizer]:
    layers = fill(nn.ModuleDict({"early": nn.Linear(4, 3), "late": nn.Linear(3, 2, bias=False)}))
    model = with_extras(layers, layers.early.weight)
    model.scale = nn.Parameter(ramp(torch.Size(), 3))
    return {"model": model, "optimizer": RULES[rule](model.parameters())}


def train(steps: range, model: nn.Module, optimizer: optim.Optimizer) -> None:
    for step in steps:
        for name, p in model.named_parameters():
            if p.requires_grad and (step >= 12 or name != "late.weight"):
                p.grad = ramp(p.shape, step * step) + p.detach() / 4
        optimizer.step()


def save_weights(model: nn.Module, path: Path) -> None:
    save_file({name: t.clone() for name, t in model.state_dict().items()}, path)


def continue_runs(folder: Path) -> None:
    ours, theirs = new_run(folder.name), new_run(folder.name)
    run_snippet("Continuing in PyTorch", folder, **theirs)
    train(range(10, 20), **theirs)
    save_weights(theirs["model"], folder / "continued.safetensors")

    train(range(10), **ours)
    run_snippet("Continuing a PyTorch run", folder, **ours)
    train(range(10, 20), **ours)
    save_weights(ours["model"], folder / "unbroken.safetensors")


torch.set_num_threads(1)
write_weights(FOLDER)
check_exports(FOLDER)
for default in "float32", "float64":
    torch.set_default_dtype(getattr(torch, default))
    for rule in RULES:
        continue_runs(FOLDER / default / rule)
