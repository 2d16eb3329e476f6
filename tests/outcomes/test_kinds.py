import pytest

from themecast.config.outcomes import Outcomes
from themecast.outcomes.kinds import Kinds


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (
            "unsubscribe",
            ["Unsubscribed", "group_unsubscribe", "opt-out", "STOP", "emailUnSubscribe"],
        ),
        ("complaint", ["spamreport", "users.messages.email.MarkAsSpam", "Marked Email as Spam"]),
        ("bounce", ["hard_bounce", "users.messages.sms.DeliveryFailure", "dropped", "NotSent"]),
        ("complaint", ["complaint.received"]),
        ("unsubscribe", ["email.unsubscribe.clicked", "link_unsubscribe"]),
        ("click", ["Clicked Email", "users.messages.sms.ShortLinkClick"]),
        ("delivery", ["Delivered", "Received Email"]),
        ("ignore", ["processed", "deferred", "Open", "group_resubscribe"]),
        ("unknown", ["SubscriptionChange", "not unsubscribed", "email", "(blank)", "7"]),
    ],
)
def test_the_usual_senders_words_are_known(kind, words):
    assert set(map(Kinds.of(Outcomes()).meaning, words)) == {kind}


def test_the_settings_can_change_any_meaning_but_that_of_an_unsubscribe():
    own = {
        "Complaint": "ignore",
        "open": "click",
        "Abgemeldet": "unsubscribe",
        "resubscribe": "lift",
    }
    kinds = Kinds.of(Outcomes(kinds=own))

    assert list(map(kinds.meaning, own)) == ["complaint", "click", "unsubscribe", "lift"]


def test_a_files_name_can_give_its_kind():
    kinds = Kinds.of(Outcomes(kind_by_file={"*Unsub*": "unsubscribe", "bounces/*": "bounce"}))
    names = ["/in/UNSUBS.csv", "/in/bounces/1.csv", "/unsub/clicks.csv"]

    assert list(map(kinds.of_file, names)) == ["unsubscribe", "bounce", None]
