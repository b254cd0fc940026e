"""A matrix product by OpenBLAS, called through ctypes on tensors' memory."""

import ctypes

import torch
from side import Inputs, Outcome, Side
from torch_setup import OPENBLAS, copies

ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112


class Product(Side):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        library = ctypes.CDLL(str(OPENBLAS))
        library.openblas_get_config.restype = library.openblas_get_corename.restype = ctypes.c_char_p
        version = library.openblas_get_config().decode().split()[1]
        self.config = f"OpenBLAS {version} ({library.openblas_get_corename().decode()} kernels)"

        s = self.settings["Product"]
        (self.a,), (self.b,) = copies(inputs, "a"), copies(inputs, "b")
        self.c = torch.zeros(s["M"], s["N"], dtype=self.a.dtype)
        single = self.a.dtype == torch.float32
        self.gemm = library.cblas_sgemm if single else library.cblas_dgemm
        number = ctypes.c_float if single else ctypes.c_double

        def operand(t: torch.Tensor) -> tuple[ctypes.c_void_p, int]:
            return ctypes.c_void_p(t.data_ptr()), t.stride(0)

        forms = (TRANSPOSED if s[name] else PLAIN for name in ("TransposeA", "TransposeB"))
        self.arguments = (
            ROW_MAJOR, *forms, s["M"], s["N"], s["K"],
            number(1), *operand(self.a), *operand(self.b), number(0), *operand(self.c),
        )  # fmt: skip

    def call(self) -> None:
        self.gemm(*self.arguments)

    def outcome(self) -> Outcome:
        return {"Sum": [self.c]}

    def note(self) -> str:
        return self.config
