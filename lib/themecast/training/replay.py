"""Runs models at past cutoffs, as the nights then would have, and judges what they predicted."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from themecast.evaluation.tally import Cases, Tally
from themecast.features.events import day_date
from themecast.features.histories import Histories
from themecast.features.ledger import Ledger
from themecast.models.base import Prediction, ThemeModel
from themecast.models.vocabulary import Vocabulary
from themecast.training.labels import Labels
from themecast.training.splits import WEEK

_CELLS = 400_000
"""Customers times themes in one batch."""

PREDICTIONS = pa.schema(
    {
        "as_of": pa.date32(),
        "customer_id": pa.string(),
        "theme": pa.string(),
        "probability": pa.float32(),
        "probability_in_window": pa.float32(),
    }
)


def batches(
    ledger: Ledger, customers: np.ndarray, as_of: int, width: int
) -> Iterator[tuple[np.ndarray, Histories]]:
    """Some ledger rows and their histories, few enough at once to score `width` columns each."""
    size = max(1, _CELLS // width)
    for start in range(0, len(customers), size):
        rows = customers[start : start + size]
        yield rows, ledger.at(rows, as_of)


def with_history(ledger: Ledger, as_of: int, width: int) -> Iterator[tuple[np.ndarray, Histories]]:
    """Batches of the customers who had a known purchase."""
    visible = (ledger.known <= as_of) & (as_of < ledger.until)
    return batches(ledger, np.flatnonzero(ledger.events.count(visible)), as_of, width)


class Judge:
    """Finds what a ledger's customers went on to do.

    The next theme is judged on the first active day within a week, whatever the window is.
    """

    def __init__(self, ledger: Ledger, vocabulary: Vocabulary, window_days: int) -> None:
        self._ledger, self._labels = ledger, (Labels(ledger, WEEK), Labels(ledger, window_days))
        self._columns, self._width = vocabulary.columns(ledger.theme_names), len(vocabulary)

    def cases(self, customers: np.ndarray, histories: Histories) -> Cases:
        """What these ledger rows did after the cutoff that their histories share."""
        (targets, _), (_, bought) = (
            labels.at(customers, histories.as_of).dense(self._columns, self._width)
            for labels in self._labels
        )
        themes = histories.themes
        seen = np.zeros((len(customers), self._width), bool)
        seen[themes.rows, self._columns[themes.values["theme"]]] = True
        return Cases(
            int(histories.as_of[0]),
            self._ledger.customer_ids.take(customers).to_pylist(),
            np.bincount(themes.rows, themes.values["count"], len(customers)),
            seen,
            targets,
            bought,
        )


def compare(ledger: Ledger, models: Sequence[ThemeModel], cutoffs: Sequence[int]) -> list[Tally]:
    """A tally per model, on the same customers, cutoffs and themes.

    Themes that some model lacks are pooled into OTHER for all of them.
    """
    own = [model.card.vocabulary for model in models]
    shared = Vocabulary(tuple(n for n in own[0].names if all(n in v.column_of for v in own)))
    judge = Judge(ledger, shared, models[0].card.window_days)
    tallies = [Tally()] * len(models)
    for as_of in cutoffs:
        for customers, histories in with_history(ledger, as_of, max(map(len, own))):
            cases = judge.cases(customers, histories)
            for at, model in enumerate(models):
                tallies[at] += Tally.of(cases, *pooled(model.predict(histories), own[at], shared))
    return tallies


def pooled(prediction: Prediction, own: Vocabulary, shared: Vocabulary) -> Prediction:
    """A prediction in a smaller vocabulary. Pooled themes count as independent in the window."""
    kept, rest = own.columns(shared.names), shared.columns(own.names) == shared.other
    next_theme, in_window = prediction.next_theme[:, kept], prediction.in_window[:, kept]
    next_theme[:, shared.other] = prediction.next_theme[:, rest].sum(axis=1)
    in_window[:, shared.other] = 1 - (1 - prediction.in_window[:, rest]).prod(axis=1)
    return Prediction(next_theme, in_window)


def prediction_rows(
    as_of: int, customer_ids: pa.Array, themes: Sequence[str], prediction: Prediction
) -> pa.Table:
    """A row of PREDICTIONS per customer and theme. Themes past the prediction's width get 0."""
    customers, width = len(customer_ids), len(themes)
    padding = ((0, 0), (0, width - prediction.next_theme.shape[1]))
    columns = [
        pa.repeat(day_date(as_of), customers * width),
        customer_ids.take(np.repeat(np.arange(customers), width)),
        pa.array(themes).take(np.tile(np.arange(width), customers)),
        *(np.pad(probabilities, padding).ravel() for probabilities in prediction),
    ]
    return pa.table(columns, schema=PREDICTIONS)
