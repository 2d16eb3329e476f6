"""The champion's weights in stock PyTorch modules, with every history padded to full length."""

import torch
from torch import Tensor

from themecast.features.histories import Histories
from themecast.models.transformer.inputs import Inputs
from themecast.models.transformer.model import Transformer


@torch.inference_mode()
def probabilities(model: Transformer, histories: Histories) -> tuple[Tensor, Tensor]:
    """Of the next theme, and in the window. Tokens and head are our own tuned code."""
    inputs = model.inputs(histories)
    return model.network.probabilities(inputs, encode(model, inputs))


def predict(model: Transformer, histories: Histories, top: int) -> tuple[Tensor, Tensor, Tensor]:
    """The top columns, with their two probabilities."""
    next_theme, in_window = probabilities(model, histories)
    best, columns = next_theme.topk(top)
    return columns.cpu(), best.cpu(), in_window.gather(1, columns).cpu()


def encode(model: Transformer, inputs: Inputs) -> Tensor:
    encoder, length = model.network.encoder, model.card.encoded_length
    events = inputs.events.last(length)
    steps, lengths = torch.arange(length, device=model.device), events.offsets.diff()
    last = (lengths - 1).clamp(min=0)
    at = (events.offsets[:-1, None] + steps.minimum(last[:, None])).clamp(max=len(events) - 1)
    x = encoder.embed(encoder.tokens(events, inputs.columns), at)

    *inner, final = encoder.stack.layers
    causal = torch.nn.Transformer.generate_square_subsequent_mask(length, model.device)
    for layer in inner:
        x = layer(x, causal, is_causal=True)
    times = events["time"][at]
    bias = encoder.time_bias(times[:, -1:] - times)
    bias = bias.masked_fill(steps > last[:, None, None], -torch.inf)
    # PyTorch's fused path for whole layers would read the bias as a mask of yes and no.
    torch.backends.mha.set_fastpath_enabled(False)
    x = final(x, bias.flatten(0, 1)[:, None].expand(-1, length, -1))
    torch.backends.mha.set_fastpath_enabled(True)
    pooled = encoder.stack.norm(x[torch.arange(len(x), device=model.device), last])
    return pooled * (lengths > 0)[:, None]
