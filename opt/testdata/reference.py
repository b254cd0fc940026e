"""Takes the expected values of pytorch_test.go from PyTorch.

    python reference.py > reference.json

Every case takes 100 steps on a 7 x 5 parameter. The gradient depends on the
weights, so that an error in one step carries into the next. The inputs are
multiples of 1/64, which both sides compute exactly.
"""

import json
import sys

import torch

ROWS, COLS, STEPS, RECORDED = 7, 5, 100, (1, 2, 10, 100)

# name, class, options, learning rate, sparse
CASES = [
    ("sgd", "SGD", {}, 0.05, False),
    ("sgd momentum", "SGD", dict(momentum=0.9, dampening=0.2, weight_decay=0.01), 0.02, False),
    ("sgd nesterov", "SGD", dict(momentum=0.8, nesterov=True, weight_decay=0.1), 0.02, False),
    ("adam", "Adam", {}, 0.01, False),
    ("adam l2", "Adam", dict(betas=(0.8, 0.95), eps=1e-3, weight_decay=0.1), 0.01, False),
    ("adam amsgrad", "Adam", dict(betas=(0.9, 0.5), amsgrad=True), 0.01, False),
    ("adamw", "AdamW", {}, 0.01, False),
    ("adamw amsgrad", "AdamW", dict(betas=(0.0, 0.9), weight_decay=0.3, amsgrad=True), 0.01, False),
    ("adagrad", "Adagrad", {}, 0.1, False),
    ("adagrad decays", "Adagrad", dict(lr_decay=0.05, weight_decay=0.1, initial_accumulator_value=0.5), 0.1, False),
    ("rmsprop", "RMSprop", {}, 0.01, False),
    ("rmsprop centered", "RMSprop", dict(alpha=0.9, centered=True, weight_decay=0.1), 0.01, False),
    ("rmsprop momentum", "RMSprop", dict(momentum=0.7, centered=True, eps=1e-4), 0.003, False),
    ("sparse sgd", "SGD", {}, 0.05, True),
    ("sparse adagrad", "Adagrad", dict(lr_decay=0.01), 0.1, True),
    ("sparse adam", "SparseAdam", dict(eps=1e-20), 0.01, True),
]


def noise(step, count, dtype):
    i = torch.arange(count)
    return (((31 * step + 17 * i + 7 * step * i) % 201 - 100).to(dtype) / 64).reshape(-1, COLS)


def run(name, options, lr, sparse, dtype):
    w = noise(0, ROWS * COLS, dtype).requires_grad_()
    optimizer = getattr(torch.optim, name)([w], lr=lr, **options)
    recorded = {}
    for step in range(1, STEPS + 1):
        if sparse:
            index = torch.tensor([step % ROWS, 3 * step % ROWS, step * step % ROWS])
            values = noise(step, 3 * COLS, dtype) + w.detach()[index] / 4
            w.grad = torch.sparse_coo_tensor(index[None], values, w.shape)
        else:
            w.grad = noise(step, ROWS * COLS, dtype) + w.detach() / 4
        optimizer.step()
        if step in RECORDED:
            recorded[step] = w.detach().flatten().tolist()
    return recorded


def rates(make):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.3)
    scheduler, seen = make(optimizer), []
    for _ in range(41):
        seen.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    return seen


def main():
    schedulers = torch.optim.lr_scheduler
    lines = [f'"torch": {json.dumps(torch.__version__)}']
    cases = [
        json.dumps(dict(name=case, lr=lr, sparse=sparse, bits=bits, weights=run(name, options, lr, sparse, dtype)))
        for case, name, options, lr, sparse in CASES
        for bits, dtype in ((32, torch.float32), (64, torch.float64))
    ]
    lines.append('"cases": [\n' + ",\n".join(cases) + "\n]")
    lines.append('"schedules": ' + json.dumps({
        "cosine": rates(lambda o: schedulers.CosineAnnealingLR(o, 40, eta_min=0.01)),
        "linear": rates(lambda o: schedulers.LinearLR(o, 1.0, 0.1, 30)),
        "step": rates(lambda o: schedulers.StepLR(o, 7, 0.6)),
    }))
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")


main()
