import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.said import CHANNELS, said
from themecast.config.lists import ConsentSource
from themecast.errors import ThemecastError
from themecast.ingest.consent import ConsentReader


@pytest.fixture
def consent(tmp_path):
    def write(text, **settings):
        (tmp_path / "consent.csv").write_text(text)
        source = ConsentSource(**{"path": tmp_path / "consent.csv"} | settings)
        return ConsentReader(source, CHANNELS)

    return write


def folder(path, texts, **settings):
    for name, text in texts.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    return ConsentReader(ConsentSource(path=path, **settings), CHANNELS)


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("customer_id\n007\n", {}, [("007", 7, 0)]),
        (
            "customer_id,joined\na,2020\n",
            {"listed_means_yes": True, "other_columns": "Joined"},
            [("a", 7, 0)],
        ),
        (
            "Customer,Opted in\na,TRUE\nb,No\nc,\nd,1.0\ne,opted-out\nf,NULL\n",
            {},
            [("a", 7, 0), ("b", 0, 7), ("c", 0, 7), ("d", 7, 0), ("e", 0, 7), ("f", 0, 7)],
        ),
        (
            "customer_id,channel,consent\na,E-mail,y\nb,all,y\nb,SMS,n\nc,post,y\nd,push; sms;,y\n",
            {"other_channels": "Post"},
            [("a", 0b001, 0), ("b", 7, 0), ("b", 0, 0b100), ("c", 0, 0), ("d", 0b110, 0)],
        ),
        (
            "id,email,Texts OK\na,a@example.org,yes\nb,,\n",
            {"columns": {"customer_id": "id", "email": [], "sms": "Texts OK"}},
            [("a", 0b100, 0), ("b", 0, 0b100)],
        ),
        (
            "customer_id,consent,email\na,yes,a@example.org\n",
            {"other_columns": "email"},
            [("a", 7, 0)],
        ),
        (
            "customer_id;consent\na;Ja\nb;NEIN\nc;yes\n",
            {"words": {"ja": "yes", "nein": "no"}},
            [("a", 7, 0), ("b", 0, 7), ("c", 7, 0)],
        ),
        (
            "customer_id,consent,Robinson,No texts\na,y,,0\nb,y,x,\nc,y,0,1\nd,y,opted out,\n"
            "e,y,opted in,\n",
            {"opt_outs": {"all": "robinson", "sms": "No texts"}},
            [("a", 7, 0), ("b", 0, 7), ("c", 0b011, 0b100), ("d", 0, 7), ("e", 7, 0)],
        ),
        (
            "customer_id,left_on\na,\nb,01/02/2024\nc,last May\nd,NULL\ne,9999-12-31\n",
            {"withdrawals": "left_on", "words": {"9999-12-31": "no"}},
            [("a", 7, 0), ("b", 0, 7), ("c", 0, 7), ("d", 7, 0), ("e", 7, 0)],
        ),
    ],
)
def test_each_shape_of_list_gives_each_row_its_yeses_and_noes(consent, text, settings, expected):
    assert said(consent(text, **settings), "agreed", "refused") == expected


@given(st.integers(0, 1440), st.integers(0, 1440))
def test_quiet_hours_cover_every_half_hour_that_they_touch(tmp_path_factory, start, end):
    row = f"a,{start // 60}:{start % 60:02},{end // 60:02}:{end % 60:02}:00\nb,,\n"
    files = {"list.csv": f"customer_id,quiet_start,quiet_end\n{row}"}
    minutes = range(start, end) if start <= end else [*range(start, 1440), *range(end)]

    rows = said(folder(tmp_path_factory.mktemp("quiet"), files), "quiet")

    assert rows == [("a", sum({1 << minute // 30 for minute in minutes})), ("b", 0)]


def test_a_time_zone_is_a_name_or_whole_hours(consent):
    zones = "a,asia/tokyo\nb,America/New York\nc,UTC+2\nd,-05:00\ne,\nf,n/a\n"

    assert said(consent(f"customer_id,Time zone\n{zones}"), "timezone") == [
        ("a", "Asia/Tokyo"),
        ("b", "America/New_York"),
        ("c", "Etc/GMT-2"),
        ("d", "Etc/GMT+5"),
        ("e", None),
        ("f", None),
    ]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("consent\nb,vielleicht", {}, "line 2: 'consent' has neither.*words.*'vielleicht'"),
        ("consent\nb,x", {}, "has neither yes nor no"),
        ("stop\nb,#N/A", {"opt_outs": "stop"}, "'stop' has neither yes nor no"),
        ("consent\nb,y", {"opt_outs": "stop"}, "no column 'stop', which `opt_outs` names"),
        ("consent\nb,y", {"withdrawals": {"fax": "x"}}, "unknown channel 'fax'"),
        ("channel\nb,text", {}, "the channel is none of email"),
        ("channel\nb,*", {}, "the channel is none of email"),
        ("channel\nb,sms; -", {}, "the channel is none of email"),
        ("channel,consent\nb,,no", {}, "has no channel"),
        ("quiet_start,quiet_end\nb,9pm,8", {}, "quiet_start needs a 24-hour time"),
        ("quiet_start,quiet_end\nb,21,", {}, "quiet_end needs a 24-hour time"),
        ("quiet_start\nb,21", {}, "both quiet_start and quiet_end"),
        ("timezone\nb,EST", {}, "time zone is not known.*'EST'"),
        ("OK\nb,no", {"other_columns": "OK"}, "no column that says who has consented"),
        ("consent,opt in\nb,y,n", {}, "would not be read: 'opt in'"),
        ("consent,\nb,y,1", {}, "would not be read: 'column 3'"),
        ("joined\nb,2020", {"listed_means_yes": True}, "would not be read: 'joined'"),
    ],
)
def test_whatever_leaves_consent_in_doubt_is_refused(consent, text, settings, message):
    with pytest.raises(ThemecastError, match=message):
        said(consent(f"customer_id,{text}\n", **settings))


def test_an_unclear_answer_that_may_be_an_address_is_not_shown(consent):
    with pytest.raises(ThemecastError, match="line 3: 'email' has neither") as error:
        said(consent("customer_id,email\na,yes\nb,b@example.org\n"))

    assert "example.org" not in str(error.value)


@pytest.mark.parametrize("header", ["consent,Région: #1", "yes,no", '"a ""b"", c",d'])
def test_the_line_that_the_error_gives_can_be_pasted(consent, header):
    text = f"customer_id,{header}\na,yes,1\n"
    with pytest.raises(ThemecastError, match="would not be read") as error:
        said(consent(text))

    pasted = yaml.safe_load(str(error.value).splitlines()[-1])["consent"]

    assert said(consent(text, **pasted), "agreed") == [("a", 7)]


@pytest.mark.parametrize(
    "names",
    [
        ("2025-01-09.csv", "2025-01-10.csv"),
        ("z_20241231.csv", "a_20250101.dat"),
        ("c_2025-01-10T0900.csv", "c_2025-01-10T2130.csv"),
        ("2025/01/09/list.csv", "2025/01/10/list.csv"),
        ("day=2025-01-09/list.csv", "day=2025-01-10/list.csv"),
    ],
)
def test_several_files_are_refused_unless_they_are_parts_or_the_latest_counts(tmp_path, names):
    place = tmp_path / "until-2030-01-01"
    files = {names[1]: "customer_id\nnew\n", names[0]: "customer_id\nold\n"}

    with pytest.raises(ThemecastError, match=r'(?s)has 2 files.*files: "parts".*files: "latest"'):
        said(folder(place, files))
    assert sorted(said(folder(place, files, files="parts"))) == [("new",), ("old",)]
    assert said(folder(place, files, files="latest")) == [("new",)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("31.12.2024.csv", "01.01.2025.csv"), "no date in its name"),
        (("2025-01-09.csv", "final.csv"), "final.csv has no date"),
        (("2025-01-09.csv", "2025-01-09 copy.csv"), "the same date"),
    ],
)
def test_the_latest_file_is_never_guessed(tmp_path, names, message):
    files = dict.fromkeys(names, "customer_id\na\n")

    with pytest.raises(ThemecastError, match=message):
        said(folder(tmp_path / "2030-01-01", files, files="latest"))


def test_a_part_of_bare_ids_is_no_yes_beside_parts_with_answers(tmp_path):
    files = {"answers.csv": "customer_id,consent\na,yes\n", "left.csv": "customer_id\nb\n"}

    with pytest.raises(ThemecastError, match=r"left\.csv has no column .* another part"):
        said(folder(tmp_path, files, files="parts"))


@pytest.mark.parametrize("folders", [["consent=no"], ["dnc=0", "dnc=1"]])
def test_a_column_in_the_folders_of_csv_parts_is_refused(tmp_path, folders):
    part = f"part-00000-{'a' * 36}.c000.csv"
    texts = {f"day=2025-01-31/{name}/{part}": f"customer_id\n{name[-1]}\n" for name in folders}
    column = folders[0].partition("=")[0]

    with pytest.raises(ThemecastError, match=f"column '{column}' in its folders' names"):
        said(folder(tmp_path, texts))
    assert len(said(folder(tmp_path, texts, other_columns=column))) == len(folders)
