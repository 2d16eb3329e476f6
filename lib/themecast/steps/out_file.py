"""Writes a result that may be of any size as one local Parquet file."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import pyarrow as pa
import pyarrow.parquet as pq

from themecast.config.base import is_uri
from themecast.errors import ThemecastError


def check_out(out: str | Path) -> None:
    """Refuse a place that cannot be written, before any work is done."""
    if is_uri(str(out)) or Path(out).is_dir():
        raise ThemecastError(f"--out must name a local file, and {out} is none. Add a file name.")
    try:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=Path(out).parent).close()
    except OSError as error:
        fault = f"Cannot write {out}: {error.strerror}. Choose another --out."
        raise ThemecastError(fault) from None


def gather(parts: Iterable[Path], schema: pa.Schema, out: Path) -> int:
    """Stream Parquet files into one, which appears whole or not at all. Returns its rows."""
    with TemporaryDirectory(dir=out.parent) as folder:
        draft = Path(folder) / out.name
        with pq.ParquetWriter(draft, schema) as writer:
            for part in sorted(parts):
                for batch in pq.ParquetFile(part).iter_batches(1_000_000):
                    writer.write_batch(batch.cast(schema))
        draft.replace(out)
    return pq.read_metadata(out).num_rows
