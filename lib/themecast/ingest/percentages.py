"""Keeps the cells that were typed with a percent sign as text, where 2% is not the amount 0.02."""

import warnings
import zipfile
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa

from themecast.ingest.files import open_file
from themecast.ingest.plan import ReadPlan
from themecast.ingest.records import Records

Cells = dict[int, dict[str, str]]
"""Text by line and field."""


def formatted_percentages(plan: ReadPlan, names: Collection[str]) -> Cells:
    """Excel stores a typed 2% as 0.02 with a format, which calamine does not read."""
    columns = {name: at for name, at in plan.layout.positions.items() if name in names}
    if plan.export.format != "excel" or not columns:
        return {}
    with open_file(plan.export.paths[0]) as stream, warnings.catch_warnings(action="ignore"):
        if not zipfile.is_zipfile(stream) or not _has_percent_format(zipfile.ZipFile(stream)):
            return {}
        from openpyxl import load_workbook

        sheet = load_workbook(stream, read_only=True, data_only=True)[plan.layout.sheet]
        sheet.reset_dimensions()
        found: Cells = {}
        for line, row in enumerate(sheet.iter_rows(max_col=max(columns.values()) + 1), 1):
            for name, at in columns.items():
                if isinstance(value := row[at].value, int | float) and "%" in row[at].number_format:
                    share = Decimal(f"{value:.12g}") * 100
                    found.setdefault(line, {})[name] = f"{share.normalize():f}%"
        return found


def _has_percent_format(archive: zipfile.ZipFile) -> bool:
    """Formats 9 and 10 are the built-in percentages."""
    styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    return any(sign in styles for sign in (b"%", b'numFmtId="9"', b'numFmtId="10"'))


def without_percentages(records: Records, names: Collection[str], found: Cells) -> Records:
    """The records with these fields' percentages blank. They are added to `found`."""
    cells = dict(records.cells)
    for name in set(names) & set(cells):
        texts = cells[name].to_pylist()
        for at, line in enumerate(records.lines.tolist()):
            if isinstance(texts[at], str) and "%" in texts[at]:
                found.setdefault(line, {})[name], texts[at] = texts[at].strip(), None
        cells[name] = pa.array(texts, cells[name].type)
    return replace(records, cells=cells)
