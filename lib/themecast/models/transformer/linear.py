"""A linear layer, with what follows it fused in where that is quicker."""

import torch
from torch import Tensor
from torch.nn import functional as F

_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_LEAST_ROWS = 1024
"""oneDNN compiles a kernel for each new shape, which smaller inputs do not repay."""


def linear(
    x: Tensor, weight: Tensor, bias: Tensor, *, relu: bool = False, plus: Tensor | None = None
) -> Tensor:
    """`x @ weight.T + bias`, and then either a ReLU or the addition of `plus`.

    Inference on a CPU goes through oneDNN, as `torch.compile` would have it. PyTorch's default,
    MKL, runs at half the speed on AMD processors.
    """
    is_large = x.numel() >= _LEAST_ROWS * x.shape[-1]
    if _HAS_ONEDNN and is_large and x.is_cpu and not torch.is_grad_enabled():
        fused = torch.ops.mkldnn._linear_pointwise
        if plus is not None:
            return fused.binary(x, plus, weight, bias, "add")
        return fused.default(x, weight, bias, "relu" if relu else "none", [], "")
    y = F.linear(x, weight, bias)
    if plus is not None:
        return plus + y
    return y.relu_() if relu else y
