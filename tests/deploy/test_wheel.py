import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

from tests.models.bank import fitted
from themecast.models.files import to_files
from themecast.training import pyfunc

LIB = Path(__file__).parents[2] / "lib"


def test_it_holds_every_file_of_the_package_and_needs_spark_only_as_an_extra(wheel):
    files = (path for path in LIB.rglob("*") if path.is_file() and "__pycache__" not in path.parts)

    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))

    assert {path.relative_to(LIB).as_posix() for path in files} <= names
    needs = [n for n in message_from_bytes(metadata).get_all("Requires-Dist") if "extra" not in n]
    assert needs and not [need for need in needs if "spark" in need or "xgboost" in need]


def test_without_spark_a_command_names_the_extra(from_wheel, tmp_path):
    (tmp_path / "cards.csv").write_text(
        "customer_id,timestamp,amount,category\na,2025-03-01,2,7011"
    )
    (tmp_path / "conf.yaml").write_text("{workspace: workspace, transactions: cards.csv}")
    script = """
import os, sys
sys.modules["pyspark"] = sys.modules["delta"] = None
from themecast import cli
assert cli.__file__.startswith(os.environ["PYTHONPATH"])
cli.main(["nightly", "--conf", "conf.yaml"])
"""

    done = subprocess.run(
        [sys.executable, "-c", script], env=from_wheel, cwd=tmp_path, capture_output=True, text=True
    )

    assert (done.returncode, "its `spark` extra" in done.stderr) == (2, True), done.stderr


def test_a_registered_model_asks_for_no_package_but_the_wheel_that_it_carries(tmp_path):
    pyfunc.save(tmp_path / "model", to_files(fitted("frequency")), {"timezone": "UTC"})
    needs = (tmp_path / "model" / "requirements.txt").read_text().split()
    (ours,) = [need for need in needs if "themecast" in need]
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile"]

    subprocess.run([*install, "--target", "../site", ours], cwd=tmp_path / "model", check=True)

    files = (path for path in LIB.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    for file in files:
        assert (tmp_path / "site" / file.relative_to(LIB)).read_bytes() == file.read_bytes()
    assert (tmp_path / "site" / "bin" / "themecast").exists()
