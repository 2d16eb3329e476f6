"""What a user sees of their own mistakes: one message, a failing exit, and nothing written."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from themecast.cli import main
from themecast.errors import ThemecastError, TryLaterError
from themecast.steps.base import step

CARDS = "customer_id,timestamp,amount,category\na,2025-03-01,20,7011\n"
SETTINGS = {
    "workspace": "workspace",
    "transactions": {"path": "cards.csv"},
    "consent": "everyone",
    "campaigns": [{"name": "stay", "theme": "Hotels", "value": 12, "quota": 5}],
}


def arguments(folder, day="2025-03-10", **changes):
    (folder / "cards.csv").write_text(CARDS)
    settings = {key: value for key, value in (SETTINGS | changes).items() if value}
    (folder / "themecast.yaml").write_text(yaml.safe_dump(settings))
    return ["nightly", "--conf", str(folder / "themecast.yaml"), "--as-of", day]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"transactions": {"path": "absent.csv"}}, "absent.csv"),
        ({"transactions": {"path": "cards.csv", "columns": {"amount": "Sum"}}}, "no column 'Sum'"),
        ({"consent": None}, "consent: everyone"),
        ({"holdoutt": 0.1}, "Did you mean 'holdout'"),
        ({"day": "10/03/2025"}, "2025-03-31"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, capsys, changes, words):
    with pytest.raises(SystemExit, match="2"):
        main(arguments(tmp_path, **changes))

    assert words in capsys.readouterr().err
    assert not (tmp_path / "workspace").exists()


def test_missing_java_is_named_and_nothing_is_written(tmp_path):
    command = [Path(sys.executable).with_name("themecast"), *arguments(tmp_path)]
    no_java = {k: v for k, v in os.environ.items() if k != "JAVA_HOME"} | {"PATH": str(tmp_path)}

    done = subprocess.run(command, env=no_java, capture_output=True, text=True)

    assert done.returncode == 2
    assert "Install Java 17" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "workspace").exists()


def test_the_demo_leaves_a_folder_in_use_alone(tmp_path, capsys):
    (tmp_path / "themecast.yaml").write_text("workspace: mine\n")

    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--workspace", str(tmp_path)])

    assert "is in use" in capsys.readouterr().err
    assert (tmp_path / "themecast.yaml").read_text() == "workspace: mine\n"


@pytest.mark.parametrize(
    ("days", "words"),
    [
        (["--from", "2025-03-01"], "--from and --to together"),
        (["--from", "2025-03-01", "--to", "2025-03-02", "--replace"], "without --as-of"),
        (["--from", "2025-03-02", "--to", "2025-03-01"], "Swap them"),
        (["--from", "2025-03-02", "--to", "2099-03-01"], "has not begun"),
    ],
)
def test_a_backfill_of_impossible_days_is_refused(tmp_path, capsys, days, words):
    with pytest.raises(SystemExit, match="2"):
        main([*arguments(tmp_path)[:3], *days])

    assert words in capsys.readouterr().err
    assert not (tmp_path / "workspace").exists()


@pytest.mark.parametrize("log_format", ["text", "json"])
@pytest.mark.parametrize(
    ("error", "code"), [(ZeroDivisionError, 1), (ThemecastError, 2), (TryLaterError, 75)]
)
def test_each_kind_of_failure_has_its_exit_code(
    tmp_path, capsys, monkeypatch, error, code, log_format
):
    @step("ingest")
    def failing(workspace, **_):
        raise error("two\nlines")

    monkeypatch.setattr("themecast.steps.sources.ingest.ingest", failing)
    monkeypatch.setenv("THEMECAST_LOG_FORMAT", log_format)

    with pytest.raises(SystemExit) as stop:
        main(["ingest", *arguments(tmp_path)[1:3]])

    out, err = capsys.readouterr()
    assert (stop.value.code, out) == (code, "")
    assert ("Traceback" in err) == (error is ZeroDivisionError)
    if log_format == "json":
        failed_step, failed = map(json.loads, err.splitlines())
        assert (failed_step["event"], failed_step["step"]) == ("step_failed", "ingest")
        assert (failed["error"], failed["exit_code"]) == (error.__name__, code)
        assert failed["message"] == "two\nlines"


def test_help_cuts_no_commands_summary_short(capsys):
    main(["--help"])

    commands = capsys.readouterr().out.partition("Commands:")[2]
    assert "learn and decide." in " ".join(commands.split()) and "..." not in commands


def test_help_and_a_settings_error_import_nothing_slow(tmp_path):
    script = """
import sys
from themecast.cli import main
main(["--help"])
try:
    main(sys.argv[1:])
except SystemExit:
    print({"numpy", "pyarrow", "pandas", "pyspark"} & set(sys.modules))
"""
    command = [sys.executable, "-c", script, *arguments(tmp_path, holdoutt=0.1)]

    assert subprocess.check_output(command, text=True).endswith("set()\n")
