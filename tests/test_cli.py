"""What a user sees of their own mistakes: one message, a failing exit, and nothing written."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from themecast.cli import main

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
    with pytest.raises(SystemExit, match="1"):
        main(arguments(tmp_path, **changes))

    assert words in capsys.readouterr().err
    assert not (tmp_path / "workspace").exists()


def test_missing_java_is_named_and_nothing_is_written(tmp_path):
    command = [Path(sys.executable).with_name("themecast"), *arguments(tmp_path)]
    no_java = {k: v for k, v in os.environ.items() if k != "JAVA_HOME"} | {"PATH": str(tmp_path)}

    done = subprocess.run(command, env=no_java, capture_output=True, text=True)

    assert done.returncode == 1
    assert "Install Java 17" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "workspace").exists()


def test_the_demo_leaves_a_folder_in_use_alone(tmp_path, capsys):
    (tmp_path / "themecast.yaml").write_text("workspace: mine\n")

    with pytest.raises(SystemExit, match="1"):
        main(["demo", "--workspace", str(tmp_path)])

    assert "is in use" in capsys.readouterr().err
    assert (tmp_path / "themecast.yaml").read_text() == "workspace: mine\n"
