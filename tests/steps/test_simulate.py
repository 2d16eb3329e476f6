import pytest

from benchmarks import closed_loop
from themecast.errors import ThemecastError
from themecast.steps.simulate import simulate


def test_real_nights_send_what_the_same_kernels_send_in_one_process(spark, tmp_path):
    messages = closed_loop.check(tmp_path, customers=1_000, days=2, spark=spark)

    assert messages > 200


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("greedy.yaml", "bandit: {policy: ucb1}", "Did you mean 'bandits'"),
        ("greedy.yaml", "bandits: {policy: greedy}", r"greedy\.yaml.*policy"),
        ("default.yaml", "holdout: 0.2", "Rename the file"),
    ],
)
def test_a_bad_policy_is_refused_before_anything_is_written(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)

    with pytest.raises(ThemecastError, match=message):
        simulate(tmp_path / "runs", 2, 200, policies=[tmp_path / name])

    assert not (tmp_path / "runs").exists()


def test_another_simulations_folder_and_too_many_customers_are_refused(tmp_path):
    (tmp_path / "default").mkdir()
    (tmp_path / "default" / "themecast.yaml").write_text("# Simulation 0\n")

    with pytest.raises(ThemecastError, match="is in use"):
        simulate(tmp_path, 2, 200)
    with pytest.raises(ThemecastError, match="--customers must be from 100 to 100,000"):
        simulate(tmp_path, 2, 10**6)
