"""Whole nights around a mended load."""

import pytest

from tests.steps.sources.test_ingest import save
from themecast import Themecast

HEADER = "transaction_id,customer_id,timestamp,amount,category,status"


@pytest.mark.thorough
def test_a_purchase_that_goes_loses_its_conversion_and_finished_nights_stay(spark, tmp_path):
    (exports := tmp_path / "exports").mkdir()
    history = [
        f"{n}-{day},c{n},2024-{day // 28 + 1:02}-{day % 28 + 1:02},9,{(7011, 5411)[day % 2]},ok"
        for n in range(20)
        for day in range(n % 3, 84, 3)
    ]
    save(exports / "history.csv", *history, header=HEADER)
    settings = {
        "workspace": tmp_path / "workspace",
        "transactions": exports,
        "training": {"models": ["frequency"]},
        "consent": "everyone",
        "report": {"nightly": False},
        "campaigns": [{"name": "stay", "theme": "Hotels", "value": 10}],
    }
    bank = Themecast(settings, spark=spark)

    def rows(table, condition, *columns):
        return sorted(map(tuple, bank.table(table).where(condition).select(*columns).collect()))

    def converted():
        return [name for (name,) in rows("outcomes", "kind = 'conversion'", "customer_id")]

    def features(day):
        return rows("customer_features", f"as_of = '{day}'", "customer_id", "events")

    bank.nightly("2024-03-29")
    stays = [f"h{n},c{n},2024-03-29 23:00,100,7011,ok" for n in range(4)]
    save(exports / "stays.csv", *stays[:3], header=HEADER)
    save(exports / "wrong.csv", stays[3], header=HEADER)
    bank.nightly("2024-03-30")
    assert converted() == ["c0", "c1", "c2", "c3"]
    finished = features("2024-03-30")

    changes = stays[0].replace("100", "110"), stays[1].replace("7011", "5411")
    save(exports / "changes.csv", *changes, stays[2].replace("ok", "reversed"), header=HEADER)
    bank.nightly("2024-03-31", allow_stale=True)
    assert converted() == ["c0", "c3"]
    stepwise = features("2024-03-31")
    bank.ingest(undo="wrong.csv")
    for path in exports.iterdir():
        path.unlink()
    bank.nightly("2024-04-01", allow_stale=True)
    assert converted() == ["c0"]
    for day, before in (("2024-03-30", finished), ("2024-03-31", stepwise)):
        bank.features(day, rebuild=True)
        assert features(day) == before
