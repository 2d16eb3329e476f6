import pytest

from tests.ingest.helpers import HEADER, load
from themecast.config.sources import Source
from themecast.ingest.files import find_exports
from themecast.runtime.files import StoragePath

pytestmark = pytest.mark.slow


def test_exports_on_s3_are_listed_anew_each_time(s3_access):
    place, row = s3_access.uri("listed"), "7,2024-03-15,3.50,5814,Cafe\n"
    folder, source = StoragePath.of(place), Source(path=place)
    (folder / "a.csv").write_bytes(f"{HEADER}\n{row}".encode())
    [first] = find_exports(source)
    (folder / "a.csv").write_bytes(f"{HEADER}\n{row}{row}".encode())
    (folder / "later" / "b.csv").write_bytes(f"{HEADER}\n{row}".encode())
    grown, new = find_exports(source)
    assert (grown.name, new.name) == (f"{place}/a.csv", f"{place}/later/b.csv")
    assert grown.stamp != first.stamp
    assert [grown.stamp] == [export.stamp for export in find_exports(Source(path=grown.name))]
    assert len(load(f"{place}/**/*.csv").rows) == 3
