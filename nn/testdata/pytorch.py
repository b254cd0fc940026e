"""Writes pytorch.json: each operation's result and gradients, from PyTorch in float64.

Run it in this folder. operations_test.go has the same cases under the same names.
"""

import json
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Shape = tuple[int, int]
LENGTHS = [3, 0, 1, 5]
TARGETS = torch.tensor([2, -100, 0, 4])
IDS = torch.tensor([3, 1, 3, 0, 1, 4, 3])


def pool(x: Tensor, how: Callable[[Tensor], Tensor]) -> Tensor:
    return torch.stack([how(s) if len(s) else x.new_zeros(x.shape[1]) for s in x.split(LENGTHS)])


def rotary(x: Tensor) -> Tensor:
    angles = torch.outer(torch.tensor([0.0, 1, 7, 4000]), torch.tensor([1, 0.1, 0.01])).repeat(1, 2)[:, None]
    heads = x.view(4, 2, 6)
    turned = torch.cat([-heads[..., 3:], heads[..., :3]], -1)
    return (heads * angles.cos() + turned * angles.sin()).view(4, 12)


def attention(
    q: Tensor, k: Tensor, v: Tensor, lengths: list[int], heads: int, key_heads: int,
    causal: bool = False, window: int = 0, key_lengths: list[int] | None = None,
) -> Tensor:
    def by_head(x: Tensor, n: int) -> Tensor:
        return x.view(len(x), n, x.shape[1] // n).transpose(0, 1)

    rows, key_lengths = [], key_lengths or lengths
    for qs, ks, vs in zip(q.split(lengths), k.split(key_lengths), v.split(key_lengths)):
        distance = (torch.arange(len(qs)) + len(ks) - len(qs))[:, None] - torch.arange(len(ks))
        mask = (distance >= 0) & (distance < (window or len(ks))) if causal else None
        out = F.scaled_dot_product_attention(by_head(qs, heads), by_head(ks, key_heads), by_head(vs, key_heads), mask, enable_gqa=True)
        rows.append(out.transpose(0, 1).flatten(1))
    return torch.cat(rows)


def bag(table: Tensor, mode: str) -> Tensor:
    return F.embedding_bag(IDS, table, torch.tensor([0, 3, 3, 4]), mode=mode, padding_idx=1)


def terms(logits: Tensor, smoothing: float = 0) -> Tensor:
    return F.cross_entropy(logits, TARGETS, reduction="none", label_smoothing=smoothing)[:, None]


ONE = [(3, 19)]
CASES: dict[str, tuple[list[Shape], Callable[..., Tensor]]] = {
    "MatMul": ([(3, 4), (4, 5)], lambda a, b: a @ b),
    "MatMulT": ([(3, 4), (5, 4)], lambda a, b: a @ b.T),
    "Affine": ([(3, 4), (5, 4), (1, 5), (3, 2), (5, 2), (3, 5)], lambda x, w, b, d, u, r: x @ w.T + d @ u.T + b + r),
    "Affine with GELU": ([(3, 4), (5, 4), (1, 5)], lambda x, w, b: F.gelu(x @ w.T + b)),
    "Affine with Tanh and a residual": ([(3, 4), (5, 4), (3, 5)], lambda x, w, r: torch.tanh(x @ w.T) + r),
    "Scale": (ONE, lambda x: x * -0.375),
    "ReLU": (ONE, F.relu),
    "GELU": (ONE, F.gelu),
    "GELUTanh": (ONE, lambda x: F.gelu(x, approximate="tanh")),
    "SiLU": (ONE, F.silu),
    "Sigmoid": (ONE, torch.sigmoid),
    "Tanh": (ONE, torch.tanh),
    "Exp": (ONE, torch.exp),
    "Log": (ONE, lambda x: torch.log(x * x)),
    "Sqrt": (ONE, lambda x: torch.sqrt(x * x)),
    "Detach": (ONE, lambda x: x * x.detach()),
    "SwiGLU": (ONE * 2, lambda gate, up: F.silu(gate) * up),
    "Softmax": (ONE, lambda x: x.softmax(1)),
    "LogSoftmax": (ONE, lambda x: x.log_softmax(1)),
    "RowSums": (ONE, lambda x: x.sum(1, keepdim=True)),
    "Normalize": (ONE, F.normalize),
    "Normalize a tiny row": (ONE, lambda x: F.normalize(x * 2**-50)),
    "Standardize": (ONE, lambda x: F.layer_norm(x, [19], eps=0.01)),
    "LayerNormalize": ([(3, 19), (1, 19), (1, 19)], lambda x, g, b: F.layer_norm(x, [19], g[0], b[0], 1e-5)),
    "RMSNormalize": ([(3, 19), (1, 19)], lambda x, g: F.rms_norm(x, [19], g[0], 0.01)),
    "Concat": ([(3, 2), (3, 0), (3, 4)], lambda a, b, c: torch.cat([a, b, c, a], 1)),
    "Stack": ([(2, 3), (0, 3), (1, 3)], lambda a, b, c: torch.cat([a, b, c, a])),
    "Reshape": ([(3, 4)], lambda x: x.reshape(2, 6).softmax(1)),
    "Columns": (ONE, lambda x: x[:, 4:9]),
    "Gather": ([(6, 3)], lambda x: x.index_select(0, IDS)),
    "Gather one row": ([(1, 3)], lambda x: x.index_select(0, torch.tensor([0, 0]))),
    "Lookup with padding": ([(6, 3)], lambda x: F.embedding(IDS, x, padding_idx=1)),
    "Bag of sums": ([(6, 3)], lambda x: bag(x, "sum")),
    "Bag of means": ([(6, 3)], lambda x: bag(x, "mean")),
    "PoolSum": ([(9, 3)], lambda x: pool(x, lambda s: s.sum(0))),
    "PoolMean": ([(9, 3)], lambda x: pool(x, lambda s: s.mean(0))),
    "PoolMax": ([(9, 3)], lambda x: pool(x, lambda s: s.max(0).values)),
    "PoolFirst": ([(9, 3)], lambda x: pool(x, lambda s: s[0])),
    "PoolLast": ([(9, 3)], lambda x: pool(x, lambda s: s[-1])),
    "Rotary": ([(4, 12)], rotary),
    "Attention": ([(9, 6)] * 3, lambda q, k, v: attention(q, k, v, LENGTHS, 2, 2)),
    "Attention in groups": ([(9, 8), (9, 4), (9, 6)], lambda q, k, v: attention(q, k, v, LENGTHS, 4, 2, True)),
    "Attention in bands": ([(101, 2), (101, 1), (101, 1)], lambda q, k, v: attention(q, k, v, [101], 2, 1, True)),
    "Attention in a window": ([(101, 2)] * 3, lambda q, k, v: attention(q, k, v, [101], 1, 1, True, 7)),
    "Attention to other keys": (
        [(9, 4), (11, 4), (11, 4)],
        lambda q, k, v: attention(q, k, v, LENGTHS, 2, 2, True, 3, [7, 1, 0, 3]),
    ),
    "CrossEntropy": ([(4, 5)], terms),
    "SmoothedCrossEntropy": ([(4, 5)], lambda x: terms(x, 0.2)),
    "LinearCrossEntropy": ([(4, 3), (5, 3), (1, 5)], lambda x, w, b: terms(x @ w.T + b)),
    "BinaryCrossEntropy": (ONE * 2, lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction="none")),
    "SquaredError": (ONE * 2, lambda x, y: F.mse_loss(x, y, reduction="none")),
}
for name, function in {"Add": torch.add, "Sub": torch.sub, "Mul": torch.mul, "Div": torch.div}.items():
    for left, right in [((2, 3), (2, 3)), ((2, 3), (1, 3)), ((2, 1), (2, 3)), ((1, 1), (2, 3)), ((1, 3), (2, 1)), ((2, 1), (1, 1))]:
        CASES[f"{name}: {left} and {right}"] = ([left, right], function)


def draw(shape: Shape) -> Tensor:
    """Returns numbers that float32 holds exactly, none of them 0."""
    return (torch.randint(-64, 64, shape) + 0.5) / 32


def matrix(x: Tensor) -> dict[str, int | list[float]]:
    return {"Rows": x.shape[0], "Cols": x.shape[1], "Data": [float(f"{e:.14g}") for e in x.flatten().tolist()]}


def main() -> None:
    torch.set_default_dtype(torch.float64)
    lines = []
    for name, (shapes, function) in CASES.items():
        torch.manual_seed(1)
        inputs = [draw(shape).requires_grad_() for shape in shapes]
        output = function(*inputs)
        weights = draw((output.shape[0], output.shape[1]))
        grads = torch.autograd.grad(output, inputs, weights)
        case = {"Inputs": list(map(matrix, inputs)), "Output": matrix(output), "Weights": matrix(weights), "Grads": list(map(matrix, grads))}
        lines.append(f"{json.dumps(name)}:{json.dumps(case, separators=(',', ':'))}")
    with open("pytorch.json", "w") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
