"""A linear layer, with what follows it fused in where that is quicker."""

import torch
from torch import Tensor
from torch.nn import functional as F

_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_ROW_STEP = 128


def rounded_up(x: Tensor) -> Tensor:
    """(rows, width) with some rows of zeros added, as oneDNN compiles a kernel for each shape."""
    return F.pad(x, (0, 0, 0, -len(x) % _ROW_STEP)) if _uses_onednn(x) else x


def linear(
    x: Tensor, weight: Tensor, bias: Tensor, *, relu: bool = False, plus: Tensor | None = None
) -> Tensor:
    """`x @ weight.T + bias`, and then either a ReLU or the addition of `plus`.

    Inference on a CPU goes through oneDNN, as `torch.compile` would have it. PyTorch's default,
    MKL, runs at half the speed on AMD processors.
    """
    if _uses_onednn(x):
        fused = torch.ops.mkldnn._linear_pointwise
        if plus is not None:
            return fused.binary(x, plus, weight, bias, "add")
        return fused.default(x, weight, bias, "relu" if relu else "none", [], "")
    y = F.linear(x, weight, bias)
    if plus is not None:
        return plus + y
    return y.relu_() if relu else y


def _uses_onednn(x: Tensor) -> bool:
    return _HAS_ONEDNN and x.is_cpu and not torch.is_grad_enabled()
