"""Runs models at past cutoffs, as the nights then would have, and judges what they predicted."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from themecast.evaluation.metric_sums import Cases, MetricSums
from themecast.features.events import day_date
from themecast.features.histories import Histories
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.base import Prediction, ThemeModel
from themecast.models.updating.update import ModelUpdate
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
WITH_SPEND = PREDICTIONS.append(pa.field("expected_spend", pa.float32()))


def batches(
    timeline: PointInTimeEvents, customers: np.ndarray, as_of: int, width: int
) -> Iterator[tuple[np.ndarray, Histories]]:
    """Some timeline rows and their histories, few enough at once to score `width` columns each."""
    size = max(1, _CELLS // width)
    for start in range(0, len(customers), size):
        rows = customers[start : start + size]
        yield rows, timeline.at(rows, as_of)


def with_history(
    timeline: PointInTimeEvents, as_of: int, width: int
) -> Iterator[tuple[np.ndarray, Histories]]:
    """Batches of the customers who had a known purchase."""
    visible = (timeline.known <= as_of) & (as_of < timeline.until)
    return batches(timeline, np.flatnonzero(timeline.events.count(visible)), as_of, width)


class Judge:
    """Finds what a timeline's customers went on to do.

    The next theme is judged on the first active day within a week, whatever the window is.
    """

    def __init__(
        self, timeline: PointInTimeEvents, vocabulary: Vocabulary, window_days: int
    ) -> None:
        self._timeline, self._labels = (
            timeline,
            (Labels(timeline, WEEK), Labels(timeline, window_days)),
        )
        self._columns, self._width = vocabulary.columns(timeline.theme_names), len(vocabulary)

    def cases(self, customers: np.ndarray, histories: Histories) -> Cases:
        """What these timeline rows did after the cutoff that their histories share."""
        (targets, _), (_, bought) = (
            labels.at(customers, histories.as_of).dense(self._columns, self._width)
            for labels in self._labels
        )
        themes = histories.themes
        seen = np.zeros((len(customers), self._width), bool)
        seen[themes.rows, self._columns[themes.values["theme"]]] = True
        return Cases(
            int(histories.as_of[0]),
            self._timeline.customer_ids.take(customers).to_pylist(),
            np.bincount(themes.rows, themes.values["count"], len(customers)),
            seen,
            targets,
            bought,
        )

    def spent(self, customers: np.ndarray, as_of: int) -> np.ndarray:
        """(customers, vocabulary) amounts within the window."""
        return self._labels[1].at(customers, as_of).spent(self._columns, self._width)


def compare(
    timeline: PointInTimeEvents,
    models: Sequence[ThemeModel],
    cutoffs: Sequence[int],
    updates: Sequence[Mapping[int, ModelUpdate]] = (),
) -> list[MetricSums]:
    """Each model's metric sums, on the same customers, cutoffs and themes.

    Themes that some model lacks are pooled into OTHER for all of them.

    Args:
        updates: Each model's, by cutoff. Left out, the models are judged as they were trained.
    """
    own = [model.card.vocabulary for model in models]
    shared = Vocabulary(tuple(n for n in own[0].names if all(n in v.column_of for v in own)))
    judge = Judge(timeline, shared, models[0].card.window_days)
    all_sums = [MetricSums()] * len(models)
    for as_of in cutoffs:
        updated = [its[as_of].applied(m) for its, m in zip(updates, models, strict=False)]
        for customers, histories in with_history(timeline, as_of, max(map(len, own))):
            cases = judge.cases(customers, histories)
            for at, model in enumerate(updated or models):
                all_sums[at] += MetricSums.of(
                    cases, *pooled(model.predict(histories), own[at], shared)
                )
    return all_sums


def pooled(prediction: Prediction, own: Vocabulary, shared: Vocabulary) -> Prediction:
    """A prediction in a smaller vocabulary. Pooled themes count as independent in the window."""
    kept, rest = own.columns(shared.names), shared.columns(own.names) == shared.other
    next_theme, in_window = prediction.next_theme[:, kept], prediction.in_window[:, kept]
    next_theme[:, shared.other] = prediction.next_theme[:, rest].sum(axis=1)
    in_window[:, shared.other] = 1 - (1 - prediction.in_window[:, rest]).prod(axis=1)
    return Prediction(next_theme, in_window)


def prediction_rows(
    as_of: int,
    customer_ids: pa.Array,
    themes: Sequence[str],
    prediction: Prediction,
    spend: np.ndarray | None = None,
) -> pa.Table:
    """A row of PREDICTIONS, or WITH_SPEND, per customer and theme.

    Themes past the prediction's width get 0.
    """
    customers, width = len(customer_ids), len(themes)
    padding = ((0, 0), (0, width - prediction.next_theme.shape[1]))
    columns = [
        pa.repeat(day_date(as_of), customers * width),
        customer_ids.take(np.repeat(np.arange(customers), width)),
        pa.array(themes).take(np.tile(np.arange(width), customers)),
        *(np.pad(probabilities, padding).ravel() for probabilities in prediction),
    ]
    if spend is None:
        return pa.table(columns, schema=PREDICTIONS)
    return pa.table([*columns, np.pad(spend, padding).ravel()], schema=WITH_SPEND)
