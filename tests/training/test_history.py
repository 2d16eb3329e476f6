from datetime import date

from hypothesis import given
from hypothesis import strategies as st

from themecast.training.history import ModelRecipe, Move, Origin, RegistryHistory, Version


def day(number):
    return date(2025, 3, number)


def history(*moves, alias=None):
    """Moves are (day, action, version); version n was trained on day n."""
    versions = {
        str(n): Version(str(n), "run", Origin(ModelRecipe("xgboost", {}), day(n), day(n), {}, ""))
        for n in range(1, 29)
    }
    made = (Move(day(on), action, n and str(n), None, "") for on, action, n in moves)
    return RegistryHistory(versions, tuple(made), alias)


def champions(record, *days):
    return [getattr(record.champion(day(number)), "number", None) for number in days]


def test_each_day_keeps_the_champion_in_force_then():
    record = history((3, "promote", 3), (5, "reject", 5), (7, "promote", 7), (9, "rollback", 3))
    assert champions(record, 2, 3, 6, 7, 8, 9) == [None, "3", "3", "7", "7", "3"]


def test_rollbacks_walk_back_and_never_restore_what_was_rolled_back():
    moves = [(1, "promote", 1), (3, "promote", 3), (7, "promote", 7), (8, "rollback", 3)]
    assert history(*moves, alias="3").predecessor().number == "1"
    assert history(*moves, (9, "promote", 9), alias="9").predecessor().number == "3"
    assert history(*moves, (9, "rollback", 1), alias="1").predecessor() is None


def test_a_model_trained_for_an_earlier_day_does_not_displace_a_later_champion():
    record = history((7, "promote", 7), (3, "promote", 3), alias="7")
    assert champions(record, 3, 7) == ["3", "7"]
    assert not record.moved_by_hand()


def test_an_alias_moved_or_removed_by_hand_is_noticed():
    assert history((3, "promote", 3), alias="5").moved_by_hand()
    assert history((3, "promote", 3), alias=None).moved_by_hand()
    assert champions(history((3, "promote", 3), (5, "manual", None)), 4, 5) == ["3", None]


DAYS = st.integers(1, 28)
ACTIONS = st.sampled_from(["promote", "reject", "rollback", "manual"])


@given(st.lists(st.tuples(DAYS, ACTIONS, DAYS), max_size=8), DAYS)
def test_no_moves_let_a_model_score_a_day_before_its_training(moves, number):
    champion = history(*moves).champion(day(number))
    assert champion is None or champion.origin.as_of <= day(number)


def test_saturation_counts_only_the_latest_unbroken_run():
    landed = [True, False, True, None, True]
    moves = (Move(day(n), "reject", "1", None, "", 0, inside) for n, inside in enumerate(landed, 1))
    record = RegistryHistory({}, tuple(moves))
    assert [record.inside_gate_in_a_row(day(n)) for n in (1, 2, 5)] == [1, 0, 2]
