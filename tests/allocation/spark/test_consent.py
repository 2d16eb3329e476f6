import pytest

from themecast.allocation.spark.consent import check_consent, read_consent
from themecast.config.lists import ConsentSource
from themecast.errors import ThemecastError

CHANNELS = ["email", "push", "sms"]


@pytest.fixture
def source(tmp_path):
    def write(text, **settings):
        (tmp_path / "consent.csv").write_text(text)
        return ConsentSource(path=tmp_path / "consent.csv", **settings)

    return write


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("customer_id\n007\n", {}, {"007": 0b111}),
        ("customer_id,joined\na,2020\n", {"listed_means_yes": True}, {"a": 0b111}),
        (
            "Customer,Opted in\na,TRUE\nb,No\nc,\nd,1\nd,0\n",
            {},
            {"a": 0b111, "b": 0, "c": 0, "d": 0},
        ),
        (
            "customer_id,channel,consent\na,E-mail,y\nb,all,y\nb,SMS,n\nc,post,y\nd,push; sms;,y\n",
            {"other_channels": "Post"},
            {"a": 0b001, "b": 0b011, "c": 0, "d": 0b110},
        ),
        (
            "id,email,Texts OK\na,a@example.org,yes\nb,,\n",
            {"columns": {"customer_id": "id", "email": [], "sms": "Texts OK"}},
            {"a": 0b100, "b": 0},
        ),
    ],
)
def test_each_shape_of_list_gives_each_customer_their_channels(
    spark, source, text, settings, expected
):
    rows = read_consent(spark, source(text, **settings), CHANNELS).collect()

    assert {row.customer_id: row.consent for row in rows} == expected


def test_quiet_hours_cover_every_half_hour_that_they_touch(spark, source):
    text = "customer_id,quiet_start,quiet_end\na,23:15,0:45\nb,1,02:00:00\nc,,\n"

    rows = read_consent(spark, source(text), CHANNELS).collect()

    assert {row.customer_id: row.quiet for row in rows} == {
        "a": 3 << 46 | 3,
        "b": 0b1100,
        "c": None,
    }


def test_a_column_that_may_mean_no_is_never_passed_over(source):
    with pytest.raises(
        ThemecastError, match="'Unsubscribed', but none that says who has consented"
    ):
        check_consent(source("customer_id,Unsubscribed\na,yes\n"), CHANNELS)


@pytest.mark.parametrize(
    ("header", "settings", "doubts"),
    [
        ("Contact Channel,consent", {}, "'Contact Channel'"),
        ("consent,email_ok,sms_opt_out,joined", {}, "'email_ok', 'sms_opt_out'"),
        ("sms,Unsubscribed", {}, "'Unsubscribed'"),
        ("OptOut", {"listed_means_yes": True}, "'OptOut'"),
        ("consent,email,Email OK", {"columns": {"email": []}}, "'Email OK'"),
    ],
)
def test_an_unread_column_that_may_hold_a_no_is_refused(source, header, settings, doubts):
    with pytest.raises(ThemecastError, match=rf"would not be read: {doubts}\. "):
        check_consent(source(f"customer_id,{header}\n", **settings), CHANNELS)


def test_such_a_column_can_be_mapped_or_waived(source):
    text = "customer_id,consent,Contact Channel,Consent date,post_opt_in\na,yes,sms,2020,no\n"
    settings = {
        "columns": {"channel": "contact channel"},
        "other_columns": "consent_date",
        "other_channels": "post",
    }

    check_consent(source(text, **settings), CHANNELS)
    for needed in settings:
        fewer = {name: value for name, value in settings.items() if name != needed}
        with pytest.raises(ThemecastError, match="would not be read"):
            check_consent(source(text, **fewer), CHANNELS)


@pytest.mark.parametrize("channel", ["text", "*", "sms; -"])
def test_a_no_to_a_channel_under_another_name_is_never_passed_over(spark, source, channel):
    text = f"customer_id,channel,consent\na,all,yes\na,{channel},no\n"

    with pytest.raises(ThemecastError, match="customer 'a' has a channel that is none of email"):
        read_consent(spark, source(text), CHANNELS)


def test_an_unclear_answer_is_refused_without_being_shown(spark, source):
    with pytest.raises(
        ThemecastError, match="customer 'b' has neither yes nor no in 'email'"
    ) as error:
        read_consent(spark, source("customer_id,email\na,yes\nb,b@example.org\n"), CHANNELS)

    assert "example.org" not in str(error.value)
