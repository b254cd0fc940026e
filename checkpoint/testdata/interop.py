"""The Python side of python_test.go. Needs safetensors and torch.

    interop.py FOLDER

checks FOLDER/go.safetensors, which Go wrote, and writes into FOLDER:

    foreign.safetensors   plain weights; a copy is kept beside this script
    resaved.safetensors   Go's file as Python writes it
    zip.pt, pickle.pt     torch.save's two formats
"""

import os
import struct
import sys
import zlib

import torch
from safetensors import safe_open
from safetensors.torch import save_file

DTYPES = {torch.float64: "F64", torch.float32: "F32", torch.int64: "I64", torch.uint8: "U8"}


def checksum(metadata: dict[str, str], tensors: dict[str, torch.Tensor]) -> str:
    """The checksum as docs/checkpoints.md defines it."""

    def number(n: int) -> bytes:
        return struct.pack("<Q", n)

    def text(s: str) -> bytes:
        return number(len(s.encode())) + s.encode()

    keys = sorted(key for key in metadata if key != "gradfold.checksum")
    summed = number(len(keys)) + b"".join(text(key) + text(metadata[key]) for key in keys)
    for name, t in sorted(tensors.items()):
        summed += text(name) + text(DTYPES[t.dtype]) + b"".join(map(number, [t.dim(), *t.shape]))
        summed += number(zlib.crc32(t.numpy().tobytes()))
    return f"{zlib.crc32(summed):08x}"


os.chdir(sys.argv[1])

with safe_open("go.safetensors", "pt") as f:
    metadata, tensors = f.metadata(), {name: f.get_tensor(name) for name in f.keys()}
expected = {
    "w": torch.tensor([[1, -2, 0.1], [1e-45, 3e38, float("inf")]], dtype=torch.float32),
    "état.模型": torch.tensor([0.1, -1e300], dtype=torch.float64),
    "step": torch.tensor(-7, dtype=torch.int64),
    "queue": torch.tensor([1, 2**40, -3], dtype=torch.int64),
    "bytes": torch.tensor([0, 127, 255], dtype=torch.uint8),
    "empty": torch.zeros(0, 4, dtype=torch.float32),
}
torch.testing.assert_close(tensors, expected, rtol=0, atol=0)
tags = {"format": "pt", "gradfold.version": "1", "tag.rule": 'a "<rule>"\n'}
assert metadata == tags | {"gradfold.checksum": checksum(tags, expected)}, metadata
save_file(tensors, "resaved.safetensors", metadata)

# The last value is the smallest subnormal float16. The third needs all of a
# bfloat16's bits.
values = torch.tensor([[1, -2.5, 255], [-0.0, float("-inf"), 2**-24]], dtype=torch.float64)
weights = {
    "f64": values,
    "f32": values.float(),
    "f16": values.half(),
    "bf16": values.bfloat16(),
    "tenth": torch.tensor(0.1, dtype=torch.float64),
    "ids": torch.arange(3, dtype=torch.int32),
    "mask": torch.tensor([True, False, True]),
    "f8": values.to(torch.float8_e5m2),
}
save_file(weights, "foreign.safetensors", {"format": "pt"})
torch.save(expected, "zip.pt")
torch.save(expected, "pickle.pt", _use_new_zipfile_serialization=False)
