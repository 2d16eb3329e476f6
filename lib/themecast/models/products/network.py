"""The default model: summaries of the past at several time scales, and two heads.

One small network reads each product's own history, with weights that all products share, so a
rare product learns from the common ones. Another reads the customer as a whole. Spending reaches
the acquire head by a linear path alone: in the deep one, its many weak signals are overfitted.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.models.products.base import ProductCard
from themecast.models.products.inputs import ProductInputs, decayed
from themecast.models.products.panel import PanelCases

_LAGS = (0, 1, 2, 11)
"""The last is the predicted month a year ago."""
_HALF_LIVES = (2, 8, 36)
_OWN = len(_LAGS) + 2 * len(_HALF_LIVES) + 4
_SHARED = [0, len(_LAGS) + 1, _OWN - 2, _OWN - 1]
"""The signals of every product that the customer's network reads too."""
_PAST = len(_HALF_LIVES) + 3
_SPENDING_HALF_LIFE = 12
_LINEAR_PACE = 0.3
"""Scales the linear path, which then learns more slowly than the rest."""
_NARROW = 24


class ProductNetwork(nn.Module):
    def __init__(self, card: ProductCard) -> None:
        super().__init__()
        products, width = len(card.products), card.parameters["width"]
        traits = sum(attribute.width for attribute in card.attributes)
        self.dropout = nn.Dropout(card.parameters["dropout"])
        self.of_holdings = nn.Linear(products * len(_SHARED), width)
        self.of_context = nn.Linear(_PAST + 12 + traits, width + _NARROW)
        read = self.of_holdings.in_features + self.of_context.in_features + 2 * len(card.themes)
        # From zero, so that spending which training never saw moves nothing.
        self.linear = nn.Parameter(torch.zeros(read, products))
        self.mix = nn.Linear(width, width)
        self.to_products = nn.Linear(width, _NARROW + 2 * products)
        self.of_product = nn.Linear(_OWN, _NARROW, bias=False)
        self.products = nn.Parameter(0.1 * torch.randn(products, _NARROW))
        self.heads = nn.Linear(_NARROW, 2)
        rates = torch.tensor([card.acquire_rates, card.keep_rates]).T
        self.register_buffer("usual", rates.logit())

    def read(self, inputs: ProductInputs, cases: PanelCases) -> tuple[np.ndarray, ...]:
        """(cases, products, signals), (cases, context) and (cases, spending), all float32."""
        held, known = inputs.held, inputs.known[..., None]
        before = np.concatenate([held[:, :1], held[:, :-1]], axis=1)
        changed = (held != before) & (np.cumsum(known, axis=1) > 1)
        counts, months, active = (
            np.stack([decayed(values & known, cases, half_life) for half_life in _HALF_LIVES])
            for values in (held, known, held.any(axis=2, keepdims=True))
        )
        shares = np.sqrt(counts / (months + 0.25))
        own = [
            *(inputs.lagged(cases, lag) for lag in _LAGS),
            *shares,
            *(0.7 + 0.3 * np.log((counts + 0.03) / (active + 1))),  # about -1 to 1
            np.logical_or.accumulate(held, axis=1)[cases],
            np.sqrt(decayed(changed & held, cases, _HALF_LIVES[2])),
            decayed(changed & held, cases, _HALF_LIVES[0]),
            decayed(changed & ~held, cases, _HALF_LIVES[0]),
        ]
        context = [
            *(np.log1p(share.sum(axis=1, keepdims=True)) for share in shares),
            np.log1p(own[0].sum(axis=1, keepdims=True)),
            np.log1p(months[1]),
            known[cases],
            inputs.calendar(cases)[:, None] == np.arange(12),
            inputs.traits[cases],
        ]
        spent = [
            inputs.spending[cases] > 0,
            np.sqrt(decayed(inputs.spending, cases, _SPENDING_HALF_LIFE) / _SPENDING_HALF_LIFE),
        ]
        return (
            np.stack(own, axis=2, dtype=np.float32),
            np.concatenate(context, axis=1, dtype=np.float32),
            np.concatenate(spent, axis=1, dtype=np.float32),
        )

    def forward(self, own: Tensor, context: Tensor, spending: Tensor) -> tuple[Tensor, Tensor]:
        """(cases, products) logits of holding each product, and (cases, width) embeddings.

        A product that is held takes the keep head's logit, and any other the acquire head's.
        """
        wide, narrow = self.of_context(context).tensor_split([-_NARROW], dim=1)
        holdings = own[..., _SHARED].flatten(1)
        state = self.dropout(F.silu(self.of_holdings(holdings) + wide))
        state = state + F.silu(self.mix(state))
        shared, direct = self.to_products(state).tensor_split([_NARROW], dim=1)
        each = F.silu(self.of_product(own) + self.products + (shared + narrow)[:, None])
        acquire, keep = (self.heads(each) + direct.unflatten(1, (-1, 2)) + self.usual).unbind(2)
        acquire = acquire + _LINEAR_PACE * torch.cat([holdings, context, spending], 1) @ self.linear
        return torch.where(own[..., 0] > 0, keep, acquire), state
