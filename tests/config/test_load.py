import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from themecast.config.settings import load_settings
from themecast.errors import ThemecastError

ROOT = Path(__file__).parents[2]


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "themecast.yaml").write_text(text, encoding)
    return load_settings(tmp_path / "themecast.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_relative_paths_start_at_the_files_folder(tmp_path, encoding):
    assert load(tmp_path, "workspace: ./café\r\n", encoding).workspace == str(tmp_path / "café")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("timezone: UTC", "say where tables go"),
        (
            "workspace: w\nscoring:\n  topp: 3",
            "line 3: scoring: unknown setting 'topp'. Did you mean 'top'",
        ),
        ("workspace: w\nscoring:\n  top: many", "line 3: scoring.top"),
        ("workspace: w\ntimezone: America/Chicgo", "Did you mean 'America/Chicago'"),
        ("workspace: w\nholdout: 0.1\nholdout: 0", "line 3: 'holdout' is set twice"),
        ("workspace: w\n\tholdout: 0", "line 2: not valid YAML"),
        ("a: " + "[" * 30 + "]" * 30, "nest 20 deep"),
        ("workspace: w\nscoring: 3", "scoring: this takes settings of its own"),
        ("a: &a [*a]", "nest 20 deep"),
        ("workspace: w\nfeatures: {extra: [{type: mean}]}", "mean needs `windows`"),
        ("workspace: w\nfeatures: {extra: [{type: count, windows: [30]}]}", "'count_30d' is taken"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, words):
    with pytest.raises(ThemecastError) as raised:
        load(tmp_path, text)

    assert "themecast.yaml" in str(raised.value) and words in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "training: {models: [frequency]}",
        "features: {extra: [{type: max, windows: [7]}], sequence: {fields: [theme]}}",
        "bandits: {past: [{sends: 90, conversions: 3}], slate: {forbidden: [{channel: sms}]}}",
        "campaigns: [{name: stay, theme: Hotels, value: 12, channels: [sms]}]",
    ],
)
def test_a_list_of_one_may_be_written_as_its_item(tmp_path, text):
    bare = text.replace("[", "").replace("]", "")

    assert load(tmp_path, f"workspace: w\n{bare}") == load(tmp_path, f"workspace: w\n{text}")


@pytest.mark.parametrize("example", ["conf/themecast.yaml", "lib/themecast/demo.yaml"])
def test_the_examples_are_valid(example):
    assert load_settings(ROOT / example).campaigns


def campaign(tmp_path, **typed):
    values = {"name": "a", "theme": "Hotels", "value": "1"} | typed
    lines = "".join(f"    {name}: {text}\n" for name, text in values.items())
    return load(tmp_path, f"workspace: w\ncampaigns:\n  -\n{lines}").campaigns[0]


@pytest.mark.parametrize(
    "text", ["0042", "7.50", "1_000", "0x1F", "12:30", "no", "ON", "2025-02-30", "1e3", "+44", "="]
)
def test_text_stays_as_it_was_typed(tmp_path, text):
    typed = campaign(tmp_path, name=text, offer=text, groups=f"[{text}]", fields=f"{{k: {text}}}")
    assert (typed.name, typed.offer, *typed.groups, typed.fields["k"]) == (text,) * 4


def test_numbers_are_decimal_and_flags_are_flags(tmp_path):
    typed = campaign(
        tmp_path, quota="0200", cost="0.050", not_within="{09: 010}", stop_after_conversion="Off"
    )
    assert (typed.quota, str(typed.cost), typed.not_within) == (200, "0.05", {"09": 10})
    assert typed.stop_after_conversion is False


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**9), st.integers(0, 3), st.from_regex(r"[0-9a-fx.+]{1,6}", fullmatch=True))
def test_any_count_and_any_code_come_back(tmp_path_factory, count, zeros, code):
    typed = campaign(tmp_path_factory.getbasetemp(), quota="0" * zeros + str(count), offer=code)
    assert (typed.quota, typed.offer) == (count, code)


@pytest.mark.parametrize(
    ("setting", "text", "words"),
    [
        ("quota", "2.000", "does 2.000 mean 2000 or 2?"),
        ("quota", "2,500", "does 2,500 mean 2500 or 2.5?"),
        ("budget", "12.500", "does 12.500 mean 12500 or 12.5?"),
        ("quota", "-", "`-` is no value"),
        ("quota", "'-'", "'-' is no whole number"),
        ("quota", "1:30", "'1:30' is no whole number"),
        ("quota", "no", "not yes or no"),
    ],
)
def test_a_doubtful_number_is_refused(tmp_path, setting, text, words):
    with pytest.raises(ThemecastError, match=f"line 7.*{re.escape(words)}"):
        campaign(tmp_path, **{setting: text})


def test_every_fault_is_reported_at_once_in_order(tmp_path):
    lines = ["workspace: w", "holdot: 0", "scoring: {topp: 3, top: x}", "timezone: ???"]
    lines += ["exploraton: 0", "workspace: v", "caps: {per_week: 1,000}"]

    with pytest.raises(ThemecastError) as raised:
        load(tmp_path, "\n".join(lines))

    assert re.findall(r"line (\d)", str(raised.value)) == list("2334567")
    assert "a comma ends a value" in str(raised.value) and "a question" in str(raised.value)


@pytest.mark.parametrize("folder", ["bank [old]", "a|b", "{bank}"])
def test_a_workspace_that_delta_cannot_open_is_refused(tmp_path, folder):
    with pytest.raises(ThemecastError, match="workspace: Delta tables cannot be kept under"):
        load_settings({"workspace": tmp_path / folder / "workspace"})
