"""S3 for fsspec through Arrow, so that s3fs and the botocore that it pins are not needed."""

from io import BufferedReader
from typing import IO, Any

from fsspec.implementations.arrow import ArrowFSWrapper


class ArrowS3(ArrowFSWrapper):
    cachable = False

    def _open(self, path: str, mode: str = "rb", *_: Any, **__: Any) -> IO[bytes]:
        """fsspec's hook for subclasses. Without a buffer, each small read would be a request."""
        if mode == "rb":
            return BufferedReader(self.fs.open_input_file(path), 1 << 20)
        return self.fs.open_output_stream(path, compression=None)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        """S3 needs no folders."""
