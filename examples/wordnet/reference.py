"""Train the model of this folder's Go program in PyTorch, on the same split.

    python reference.py [--data DIR] [--seeds N]

Nothing is shared with the Go program but the description in README.md. The
initial weights and the order of the data come from PyTorch's generator, so the
two agree in accuracy, not in bits.
"""

import argparse
import math
import pathlib
import re

import torch

CATEGORIES = 45
WIDTH = 64
HOLD_OUT_EVERY = 10
BATCH = 256  # the Go program's window: 4 micro-batches of 64
EPOCHS = 3
RATE = 0.01
MAX_NORM = 1.0


def read(folder):
    """Yield the category and the words of each gloss."""
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"data.{part}").read_text(encoding="utf-8").splitlines():
            if not line.startswith(" "):  # the licence is indented
                head, gloss = line.split("|", 1)
                yield int(head.split()[1]), re.findall(r"[a-z]+", gloss.lower())


def split(glosses):
    """Return the vocabulary's size, the training set and the held-out set."""
    train = [g for i, g in enumerate(glosses) if (i + 1) % HOLD_OUT_EVERY]
    held = [g for i, g in enumerate(glosses) if not (i + 1) % HOLD_OUT_EVERY]
    rows = {}
    for _, words in train:
        for word in words:
            rows.setdefault(word, len(rows))

    def encode(part):
        return [(c, [rows[w] for w in words if w in rows]) for c, words in part]

    return len(rows), encode(train), encode(held)


def collate(batch):
    words = torch.tensor([w for _, bag in batch for w in bag])
    offsets = torch.tensor([0] + [len(bag) for _, bag in batch[:-1]]).cumsum(0)
    return words, offsets, torch.tensor([c for c, _ in batch])


def clip(params):
    """Clip the global norm. clip_grad_norm_ does not take sparse gradients."""
    for p in params:
        if p.grad.is_sparse:
            p.grad = p.grad.coalesce()
    values = [p.grad.values() if p.grad.is_sparse else p.grad for p in params]
    norm = math.sqrt(sum(v.square().sum().item() for v in values))
    if norm > MAX_NORM:
        for v in values:
            v.mul_(MAX_NORM / norm)


def accuracy(vocabulary, train, held, seed):
    torch.manual_seed(seed)
    table = torch.nn.EmbeddingBag(vocabulary, WIDTH, mode="mean", sparse=True)
    head = torch.nn.Linear(WIDTH, CATEGORIES)
    torch.nn.init.uniform_(table.weight, -1 / WIDTH, 1 / WIDTH)
    bound = math.sqrt(6 / WIDTH)
    torch.nn.init.uniform_(head.weight, -bound, bound)
    torch.nn.init.zeros_(head.bias)
    optimizers = [torch.optim.SparseAdam(table.parameters()), torch.optim.Adam(head.parameters())]

    step, steps = 0, EPOCHS * math.ceil(len(train) / BATCH)
    for _ in range(EPOCHS):
        for indices in torch.randperm(len(train)).split(BATCH):
            words, offsets, labels = collate([train[i] for i in indices.tolist()])
            torch.nn.functional.cross_entropy(head(table(words, offsets)), labels).backward()
            clip([table.weight, head.weight, head.bias])
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = RATE * (1 - step / steps)
                optimizer.step()
                optimizer.zero_grad()
            step += 1

    with torch.no_grad():
        words, offsets, labels = collate(held)
        return (head(table(words, offsets)).argmax(1) == labels).double().mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=pathlib.Path, default="/usr/share/wordnet")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    torch.set_num_threads(1)
    vocabulary, train, held = split(list(read(args.data)))
    print(f"PyTorch {torch.__version__}: {len(train)} glosses to train on, {len(held)} held out, {vocabulary} words")
    for seed in range(1, args.seeds + 1):
        print(f"seed {seed}: accuracy {accuracy(vocabulary, train, held, seed):.4f}", flush=True)


if __name__ == "__main__":
    main()
