"""One endpoint and one set of keys for each S3 bucket, whichever library or process reaches it.

They come from Spark's `fs.s3a.*` settings, or else from the `AWS_*` variables. With neither, each
library looks for a profile or an instance's role.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from themecast.redaction import remember

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

P = ParamSpec("P")
T = TypeVar("T")
HadoopSetting = Callable[[str], str | None]
"""From a name such as `fs.s3a.endpoint` to its value, if it is set."""

SCHEMES = ("s3", "s3a")


@dataclass(frozen=True, repr=False)
class S3Access:
    endpoint: str | None = None
    region: str | None = None
    key: str | None = None
    secret: str | None = None
    token: str | None = None

    def __post_init__(self) -> None:
        for value in filter(None, (self.key, self.secret, self.token)):
            remember(value, "secret")

    def __reduce__(self) -> tuple[type, tuple[str | None, ...]]:
        """Through `__init__`, so that a worker hides the secrets too."""
        return S3Access, (self.endpoint, self.region, self.key, self.secret, self.token)

    @classmethod
    def of(cls, bucket: str, hadoop: HadoopSetting) -> S3Access:
        def setting(name: str) -> str | None:
            return hadoop(f"fs.s3a.bucket.{bucket}.{name}") or hadoop(f"fs.s3a.{name}")

        def variable(*names: str) -> str | None:
            return next(filter(None, (os.environ.get(f"AWS_{name}") for name in names)), None)

        keys = [setting(name) for name in ("access.key", "secret.key", "session.token")]
        if not keys[0]:
            keys = [variable(n) for n in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")]
        endpoint = setting("endpoint") or variable("ENDPOINT_URL_S3", "ENDPOINT_URL")
        if endpoint and "://" not in endpoint:
            is_plain = str(setting("connection.ssl.enabled")).lower() == "false"
            endpoint = f"{'http' if is_plain else 'https'}://{endpoint}"
        region = setting("endpoint.region") or variable("REGION", "DEFAULT_REGION")
        return cls(endpoint and endpoint.rstrip("/"), region or (endpoint and "us-east-1"), *keys)

    def for_delta(self, bucket: str) -> dict[str, str]:
        """delta-rs's `storage_options`."""
        options = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true" if str(self.endpoint).startswith("http:") else None,
            "AWS_REGION": arrow_filesystem(self, bucket).region,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_SESSION_TOKEN": self.token,
        }
        return {name: value for name, value in options.items() if value}

    def for_s3fs(self) -> dict[str, Any]:
        given = {"key": self.key, "secret": self.secret, "token": self.token}
        given["endpoint_url"] = self.endpoint
        region = {"client_kwargs": {"region_name": self.region}} if self.region else {}
        return {name: value for name, value in given.items() if value} | region


@cache
def arrow_filesystem(access: S3Access, bucket: str) -> FileSystem:
    from pyarrow.fs import S3FileSystem, resolve_s3_region

    return S3FileSystem(
        access_key=access.key,
        secret_key=access.secret,
        session_token=access.token,
        endpoint_override=access.endpoint,
        region=access.region or resolve_s3_region(bucket),
    )


_hadoop: HadoopSetting = lambda name: None  # noqa: E731
_by_bucket: dict[str, S3Access] = {}


def use_settings(hadoop: HadoopSetting) -> None:
    """From now on this process asks there, and only once it opens a bucket."""
    global _hadoop
    _hadoop = hadoop
    _by_bucket.clear()


def access_to(bucket: str) -> S3Access:
    if bucket not in _by_bucket:
        _by_bucket[bucket] = S3Access.of(bucket, _hadoop)
    return _by_bucket[bucket]


def with_access(function: Callable[P, T]) -> Callable[P, T]:
    """For a worker that opens URIs by name: it reaches the buckets that the driver has opened.

    A `StoragePath` needs no such help, as it travels with its access.
    """
    known = dict(_by_bucket)

    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        _learn(known)
        return function(*args, **kwargs)

    return run


def _learn(known: dict[str, S3Access]) -> None:
    _by_bucket.update(known)
