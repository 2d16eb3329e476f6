"""Keeps a customer's encoding from night to night, for as long as it cannot have changed."""

from hashlib import sha1

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.features.histories import Histories
from themecast.features.ragged import Ragged
from themecast.models.base import ThemeModel

_FLOAT = np.dtype("<f4")


class Encodings:
    """Earlier encodings, found by a digest of the model and of the events that it read.

    A new purchase, a late or corrected row, another model or other features all change the
    digest, so a stale encoding is never found.
    """

    def __init__(self, model_key: str, earlier: pa.Table | None) -> None:
        self._salted = sha1(model_key.encode(), usedforsecurity=False)
        self._places: dict[bytes, int] = {}
        if earlier is not None:
            earlier = earlier.filter(pc.is_valid(earlier["encoding_key"]))
            self._places = {k: n for n, k in enumerate(earlier["encoding_key"].to_pylist())}
            self._values = Ragged.from_binary(earlier["encoding"].combine_chunks(), _FLOAT)

    def of(
        self, model: ThemeModel, histories: Histories
    ) -> tuple[np.ndarray, dict[str, pa.Array], int]:
        """(rows, width) encodings, the columns in which to store them, and how many were reused."""
        keys = self._keys(histories.events, model.card.retention.length)
        places = np.array([self._places.get(key, -1) for key in keys], np.int64)
        found, missing = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        encodings = np.empty((len(keys), model.encoding_width), _FLOAT)
        if len(found):
            encodings[found] = self._values.take(places[found]).values.reshape(len(found), -1)
        if len(missing):
            encodings[missing] = model.encode(histories.take(missing) if len(found) else histories)
        packed = Ragged(np.arange(len(keys) + 1) * model.encoding_width, encodings.ravel())
        columns = {"encoding": packed.to_binary(), "encoding_key": pa.array(keys, pa.binary())}
        return encodings, columns, len(found)

    def _keys(self, events: Ragged, length: int) -> list[bytes]:
        size, data = events.values.itemsize, events.values.view(np.uint8).data
        stops = events.offsets[1:] * size
        starts = stops - np.minimum(events.lengths, length) * size
        keys = []
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            digest = self._salted.copy()
            digest.update(data[start:stop])
            keys.append(digest.digest())
        return keys
