import pytest

from tests.ingest.helpers import HEADER, load


@pytest.fixture
def read(tmp_path):
    """Loads these lines as a CSV file."""

    def read_lines(*lines, header=HEADER, **settings):
        path = tmp_path / "export.csv"
        path.write_text("\n".join([header, *lines]) + "\n", encoding="utf-8")
        return load(path, **settings)

    return read_lines
