"""torch.compile, ONNX Runtime and int8, each on the encoder's inner layers, beside our kernel.

Those layers are what these runtimes speed up, so a candidate that does not win here cannot
win table to table. ONNX Runtime is measured where `onnxruntime` and `onnxscript` are installed.
"""

import json
from collections.abc import Callable
from copy import deepcopy
from importlib.util import find_spec
from time import perf_counter, process_time
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from themecast.config.models import Models
from themecast.models.transformer.encoder import Encoder

Run = Callable[[Tensor], Tensor]


class InnerLayers(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder._inner_layers(x)


def compiled(layers: InnerLayers, x: Tensor) -> Run:
    return torch.compile(layers, dynamic=True, options={"freezing": True})


def onnx_runtime(layers: InnerLayers, x: Tensor) -> Run:
    import onnxruntime

    free = torch.export.Dim.DYNAMIC
    exported = torch.onnx.export(layers, (x,), dynamic_shapes=({0: free, 1: free},), verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString(), options)
    return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


def int8(layers: InnerLayers, x: Tensor) -> Run:
    """Weights by row and activations by token, both symmetric."""

    def quantised(values: Tensor) -> tuple[Tensor, Tensor]:
        scale = values.abs().amax(-1, keepdim=True) / 127
        return (values / scale).round_().to(torch.int8), scale

    weights = {id(w): quantised(w) for w in layers.parameters() if w.ndim == 2}

    def in_int8(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        (left, by_token), (right, by_row) = quantised(x.flatten(0, 1)), weights[id(weight)]
        product = torch._int_mm(left, right.T) * by_token
        return torch.addcmul(bias, product, by_row.T).unflatten(0, x.shape[:2])

    def run(x: Tensor) -> Tensor:
        with patch.object(nn.functional, "linear", in_int8):
            return layers(x)

    return run


def nanoseconds_per_purchase(run: Run, batches: list[Tensor]) -> int:
    passes = []
    for _ in range(30):
        started = process_time()
        for x in batches:
            run(x)
        passes.append(process_time() - started)
    return round(min(passes) / sum(x[..., 0].numel() for x in batches) * 1e9)


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(1)
    sizes = Models().transformer.model_dump()
    layers = InnerLayers(Encoder(89, 33, sizes, np.zeros(0))).eval().requires_grad_(False)
    batches = [torch.randn(4096 // n, n, sizes["width"]) for n in (33, 33, 20, 10)]
    expected = layers(batches[0])
    figures = {"ours": {"ns_per_purchase": nanoseconds_per_purchase(layers, batches)}}
    for make in (int8, compiled, *([onnx_runtime] if find_spec("onnxruntime") else [])):
        started = perf_counter()
        run = make(deepcopy(layers), batches[0])
        error = float((run(batches[0]) - expected).abs().max())
        figures[make.__name__] = {
            "setup_seconds": round(perf_counter() - started),
            "ns_per_purchase": nanoseconds_per_purchase(run, batches),
            "largest_error": error,
        }
    times = [each["ns_per_purchase"] for each in figures.values()]
    print(json.dumps({"ratio": round(min(times[1:]) / times[0], 2), **figures}))


if __name__ == "__main__":
    main()
