"""Models that release 0.1.0 stored give the answers that it gave."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.sample import bank
from themecast.features.events import day_number
from themecast.features.histories import Histories
from themecast.models.files import from_files
from themecast.training.pyfunc import contents

ANSWERS = {
    "frequency": [0.030672313, 0.055479721],
    "transformer": [0.028361006, 0.058683738],
    "xgboost": [0.030579211, 0.041662189],
}
"""The root mean square of each of the two probabilities, as computed by that release."""


def answers(workspace):
    (path,) = workspace.glob(f"tables/customer_features/as_of={bank.SECOND}/*.parquet")
    (rows,) = pq.read_table(path, partitioning=None).combine_chunks().to_batches()
    themes = (
        DeltaTable(workspace / "tables/themes").to_pyarrow_dataset().to_table().sort_by("theme_id")
    )
    names, found = ("", *themes["theme"].to_pylist()), {}
    for card in workspace.glob("mlflow/**/card.json"):
        model = from_files(contents(card.parent))
        day, retention = day_number(bank.SECOND), model.card.retention
        prediction = model.predict(Histories.from_columns(rows, day, names, retention))
        found[model.card.name] = np.sqrt(np.square(prediction, dtype=float).mean(axis=(1, 2)))
    return found


def test_each_kind_of_model_predicts_as_it_did(tmp_path):
    found = answers(bank.unpack(tmp_path))

    assert found.keys() == ANSWERS.keys()
    for name, expected in ANSWERS.items():
        assert found[name] == pytest.approx(expected, rel=1e-6), name
