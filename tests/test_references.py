"""The generated pages of the manual."""

from pathlib import Path

import pytest

from docs import generate
from themecast.tables.all import TABLES


@pytest.mark.parametrize("name", generate.PAGES)
def test_a_page_is_current(name):
    written = Path(generate.__file__).with_name(name).read_text(encoding="utf-8")

    assert written == generate.PAGES[name](), "Run `make docs`."


def test_every_setting_has_a_description():
    assert [
        f"{path}.{name}"
        for path, model in generate.sections()
        for name, field in model.model_fields.items()
        if not generate.described(field)
    ] == []


def test_every_table_and_column_has_a_description():
    parts = [part for table in TABLES.values() for part in (table, *table.columns)]

    assert [part.name for part in parts if not part.comment.strip()] == []
