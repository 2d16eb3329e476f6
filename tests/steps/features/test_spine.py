"""A spine means the same as a file and as a DataFrame."""

from datetime import UTC, date, datetime

import pandas as pd
import pytest

from themecast import ThemecastError
from themecast.steps.features.spine import spine_features, spine_to_file


def test_files_and_frames_give_the_same_days_and_ids(make_workspace, spark, tmp_path):
    folder = tmp_path / "in [1] #2"
    folder.mkdir()
    (folder / "cards.csv").write_text(
        "customer_id,timestamp,amount,category\n7,2025-06-01 09:00,1,5411\n"
        "7,2025-06-20 22:00,20,5411\n"
    )
    workspace = make_workspace(timezone="America/Denver", transactions=folder / "cards.csv")
    moments = [
        "2025-06-21T02:00:00Z",
        "2025-06-21 09:00+09:00",
        "06/21/2025",
        "2025-06-21 01:00 EDT",
    ]
    asked = pd.DataFrame({"Customer ID": ["7", " 7", "7.0", "7"], "as_of": moments, "n": [*"abcd"]})
    right = [
        ("7", date(2025, 6, day), spend) for day, spend in [(20, 1), (20, 1), (21, 21), (20, 1)]
    ]

    def facts(rows):
        return list(rows.sort_values("n")[["customer_id", "as_of", "spend_30d"]].itertuples(False))

    asked.to_csv(folder / "spine.csv", index=False)
    spine_to_file(workspace, folder / "spine.csv", tmp_path / "out.parquet")
    assert facts(pd.read_parquet(tmp_path / "out.parquet")) == right
    assert facts(spine_features(workspace, spark.createDataFrame(asked)).toPandas()) == right

    instants = [(7, datetime(2025, 6, 21, 2, tzinfo=UTC), "a")]
    typed = spark.createDataFrame(instants, "customer_id long, as_of timestamp, n string")
    assert facts(spine_features(workspace, typed).toPandas()) == right[:1]

    for row, message in [(("7", "03/04/2025"), "is ambiguous"), ((None, None), "1 rows without")]:
        with pytest.raises(ThemecastError, match=f"The spine.*{message}"):
            spine_features(
                workspace, spark.createDataFrame([row], "customer_id string, as_of string")
            )
