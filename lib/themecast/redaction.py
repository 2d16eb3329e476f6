"""Keeps the credentials in URIs and settings out of everything that is shown or stored."""

import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

_USER = re.compile(
    r"""
    (?: (?<=://) | (?<=jdbc:oracle:thin:) )
    (?: (?: (?<=s3://) | (?<=s3a://) | (?<=sql://) ) [^\s/:@]+ : \S*  # their paths have no such @
      | [^/:@\n\[]{1,100} : [^/\n]{1,200} (?= @ [^\s/@]+ / )  # spaces, before a host and a path
      | [^\s/]* | (?<=thin:) \S* | (?<=thin:) [^@\n]{1,200}
      | [^\s/:@\[]+ : (?! \d+ / ) [^\n@]{0,2000}  # a slash or a space; not a port and a path
    ) @
    """,
    re.VERBOSE,
)
_CONTAINER = re.compile(r"(?:abfs|wasb)s?://[\w$-]+@$")
"""Azure writes a container's name where others write the user's."""
_PARAMETER = r"([\w.%-]+)=(\{[^}]*\}|[^\s&;]*)"
_WHOLE_PARAMETER = re.compile(r"[?&;] *([\w.%-]+)=(\{[^}]*\}|[^&;]*)")
"""In a setting, where a space does not end the URI as it does in a sentence."""
_PARAMETERS = re.compile(rf"[?;](?:[&;]?{_PARAMETER})+")
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|pwd|token|credential|signature|key(?!tab)|authoriz"
    r"|(\b|_)(auth|sig|sas|jwt|pass)(\b|_)|^code$",
    re.IGNORECASE,
)
_SIGNED_TERM = re.compile(
    r"s[a-z]{1,5}|x-(amz|goog|oss)-.*|expires|policy|googleaccessid", re.IGNORECASE
)
"""What a signed link says about its own validity. It changes whenever the link is renewed."""
_SHORTEST = 6
"""A shorter secret is hidden only within its URI: elsewhere it is likely just a word."""

_known: set[str] = set()


def without_credentials(text: str) -> str:
    """The text with its URIs' users, passwords, tokens and signatures left out.

    Two URIs that differ only in those give the same result, so it can serve as a file's name.
    """

    def user(found: re.Match[str]) -> str:
        is_container = _CONTAINER.search(text, max(found.start() - 8, 0), found.end())
        return found[0] if is_container else ""

    for secret in sorted((s for s in _known if " " in s), key=len, reverse=True):
        text = text.replace(f"={secret}", "=***").replace(f":{secret}@", ":***@")
    return _PARAMETERS.sub(_public_parameters, _USER.sub(user, text))


def redact(text: str) -> str:
    """Text that is safe to show: without credentials, and with remembered secrets starred out."""
    text = without_credentials(text)
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def is_secret(name: str) -> bool:
    """Whether a parameter or setting of this name is likely to hold a secret."""
    return bool(_SECRET_NAME.search(name))


def remember(value: str, name: str = "") -> None:
    """Note the secrets in a setting, so that they are hidden even where a library repeats one."""
    users = (found[0][:-1] for found in _USER.finditer(value))
    secrets = [password for user in users for password in re.split("[:/]", user, maxsplit=1)[1:]]
    secrets += [given for key, given in _WHOLE_PARAMETER.findall(value) if is_secret(key)]
    secrets += [value] * is_secret(name)
    spellings = (s for one in secrets for s in (one, unquote(one), quote(one), quote_plus(one)))
    _known.update(s for s in spellings if len(s) >= _SHORTEST or " " in s.strip())
    if secrets or without_credentials(value) != value:
        _redact_logs()


@contextmanager
def secrets_withheld() -> Iterator[None]:
    """Replace an error whose traceback would show a secret by one that has it redacted."""
    try:
        yield
    except Exception as error:
        shown = "".join(traceback.format_exception(error))
        if redact(shown) == shown:
            raise
        if type(error).__module__.startswith("themecast"):  # its own message is clean
            raise error from None
        raise RuntimeError(redact(shown)) from None


def _public_parameters(found: re.Match[str]) -> str:
    pairs = re.findall(f"([?&;]){_PARAMETER}", found[0])
    is_signed = any(re.search(r"^sig$|signature", name, re.IGNORECASE) for _, name, _ in pairs)
    kept = [
        f"{mark}{name}={value}"
        for mark, name, value in pairs
        if not (is_secret(name) or (is_signed and _SIGNED_TERM.fullmatch(name)))
    ]
    if len(kept) == len(pairs):
        return found[0]
    return found[0][0] + "".join(kept)[1:] if kept else ""


@cache
def _redact_logs() -> None:
    """From now on every log record is redacted as it is made, whichever library logs it."""
    make = logging.getLogRecordFactory()

    def redacted(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        with suppress(TypeError, ValueError):  # a bad format is for the handler to report
            shown = logging.Formatter().format(record)
            if (clean := redact(shown)) != shown:
                record.msg, record.message, record.args = clean, clean, ()
                record.exc_info = record.exc_text = record.stack_info = None
        return record

    logging.setLogRecordFactory(redacted)
