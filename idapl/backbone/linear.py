"""The frozen matrix products in which nearly all the time is spent."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# PyTorch's default fp32 product runs at 25-40 % of oneDNN's rate on AMD processors. These
# operators are the ones that torch.compile itself emits for frozen weights.
_ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
# That gain needs AVX-512. Without it, the default is a tenth or more faster on many rows.
_MOST_ROWS = torch.inf if torch.backends.cpu.get_cpu_capability() == "AVX512" else 256
NATIVE_BF16 = torch.cpu._is_avx512_bf16_supported()  # processors with AMX have these too
_ARM = "AVX" not in torch.backends.cpu.get_cpu_capability() and torch.backends.mkldnn.is_available()
_QUICK_BF16 = NATIVE_BF16 or (_ARM and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def widened(x: Tensor) -> Tensor:
    """In fp32, if it is in bf16 on a processor that would take many times as long over that.

    A product of bf16 numbers is summed in fp32 anyway, so rounding the result makes it the same.
    """
    return x.float() if x.is_cpu and x.dtype == torch.bfloat16 and not _QUICK_BF16 else x


def _onednn_takes(x: Tensor) -> bool:
    if x.dtype == torch.bfloat16:
        return _ONEDNN and _QUICK_BF16
    return _ONEDNN and x.dtype == torch.float32 and x.shape[:-1].numel() <= _MOST_ROWS


class FrozenLinear(nn.Module):
    """x Wᵀ + b, optionally followed by SiLU, in the precision of W."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype, silu: bool = False):
        super().__init__()
        self.register_buffer("weight", weight.to(dtype))
        self.register_buffer("bias", bias.to(dtype))
        self.silu = silu
        self.portable = False  # True keeps to operators that every exporter knows
        self._laid_out: dict[bool, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        if self.portable or not (x.is_cpu and _onednn_takes(x)):
            y = F.linear(*map(widened, (x, self.weight, self.bias))).to(x.dtype)
        elif x.requires_grad:
            y = _OneDnnLinear.apply(x, self)
        else:
            return self.multiply(x, then="swish" if self.silu else "none")
        return F.silu(y, inplace=not y.requires_grad) if self.silu else y

    def multiply(self, x: Tensor, backward: bool = False, then: str = "none") -> Tensor:
        """The product by oneDNN, or that of the backward pass; `then` names a fused activation."""
        if backward not in self._laid_out:
            weight = self.weight.T.contiguous() if backward else self.weight
            self._laid_out[backward] = torch.ops.mkldnn._reorder_linear_weight(weight, None)
        bias = None if backward else self.bias
        return torch.ops.mkldnn._linear_pointwise(x, self._laid_out[backward], bias, then, [], "")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_laid_out": {}}  # oneDNN's layouts cannot be copied


def frozen(layer: nn.Linear, dtype: torch.dtype) -> FrozenLinear:
    """The same product as `layer`, in `dtype`."""
    return FrozenLinear(layer.weight, layer.bias, dtype)


def projection(source: Tensor | nn.Linear | None, width: int) -> FrozenLinear:
    """A tower's last step: x @ source, a layer, or nothing. It is cheap, so it stays in fp32."""
    if isinstance(source, nn.Linear):
        return frozen(source, torch.float32)
    matrix = torch.eye(width) if source is None else source
    return FrozenLinear(matrix.T.contiguous(), matrix.new_zeros(matrix.shape[1]), torch.float32)


def portable_copy(module: nn.Module) -> nn.Module:
    """With weights of its own, on the CPU in fp32, and in standard operators only."""
    module = copy.deepcopy(module)
    for layer in module.modules():
        if isinstance(layer, FrozenLinear):
            layer.portable = True
    return module.cpu().float().eval()


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: FrozenLinear) -> Tensor:
        ctx.layer = layer
        return layer.multiply(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.multiply(grad.contiguous(), backward=True), None
