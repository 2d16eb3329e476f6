"""Files that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """A file to write in the path's place, so that a killed or repeated task never leaves half.

    Its name begins with an underscore, which Spark and Arrow pass over in a folder.
    """
    draft = path.with_name(f"_{uuid4().hex}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
