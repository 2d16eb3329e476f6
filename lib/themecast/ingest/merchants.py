"""Cleans the merchant names on card statements, so that a chain has one name."""

import zlib

import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.text import NO_TEXT, by_value

_STARRED_PREFIXES = (
    "PAYPAL|PP|SQ|SQU|SQC|TST|SP|SUMUP|IZ|IZETTLE|ZETTLE_?|ZTL|STRIPE|WPY|GOOGLE|APLPAY|CKO|CLV|"
    "INT|IN|DRI|DMI|TFS|TLF|FS|FSP|PY|BT|EB|2CO|CRV|DNH|LS|WEPAY|KLARNA|NYX|PAR|ACT|CCV|MOL"
)
# Some banks drop the *, and then most prefixes could be the start of the name itself.
_BARE_PREFIXES = (
    r"PAYPAL|PP|SQ|TST|INT|DRI|DMI|TFS|TLF|APLPAY|POS(?: DEBIT| PURCHASE)?|CHECKCARD(?: \d{4})?"
)
_NUMBER = r"(?:STORE|STR|NO|NR)\.? ?\d|\pL{0,2}-?\d\pL*\d\pL*\d|\d\d(?:$| +\d)"
_NAMED_BY_NUMBER = r"^(?:STORE|SHOP|BRANCH|OUTLET|MERCHANT|VENDOR|SELLER)[ _#-]*\d+$"
"""The number is all that tells such merchants apart."""

# What follows a store, order or ticket number, or a run of spaces, is no part of the name.
_CUTS = (
    (rf"^(?:(?:{_STARRED_PREFIXES}) ?\* *|(?:{_BARE_PREFIXES}) +|WWW\.|CLAIM ADJ/)(\S)", r"\1"),
    (rf"^(..+?)(?: ?[#*]|   |[ -]+(?:{_NUMBER})|\.(?:COM|NET|ORG|CO\.UK)\b)(?s:.*)$", r"\1"),
    (r"(\pL\pL)\d\d\d(?s:.*)$|(\pL\pL\pL)\d\d$", r"\1\2"),
)
_SPELLINGS = (
    (r"^THE |,? (?:INC|LLC|LTD|GMBH)\.? *$|['`’.]", ""),
    (r"[^\pL\pM\pN&/+ ][^\pL\pM\pN&/+]*| [^\pL\pM\pN&/+]+", " "),
    (r"^(?:WAL ?MART|WM SUPERCENTER)\b.*", "WALMART"),
    (r"^(?:AMZN|AMAZON) (?:MKTP|MKTPLACE|MARKETPLACE)\b.*|^AMZN$", "AMAZON"),
)


def clean_merchants(names: pa.Array) -> pa.Array:
    """In capitals, without processors' prefixes, store numbers, legal forms or punctuation."""
    upper = pc.utf8_upper(names)
    cleaned = by_value(_rewrite(upper, _CUTS), lambda cut: _rewrite(cut, _SPELLINGS))
    cleaned = pc.utf8_trim(cleaned, " /")
    is_numbered = pc.match_substring_regex(upper, _NAMED_BY_NUMBER)
    if pc.any(is_numbered).as_py():
        cleaned = pc.if_else(
            is_numbered, pc.replace_substring_regex(upper, "[ _#-]+", " "), cleaned
        )
    return pc.coalesce(pc.if_else(pc.equal(cleaned, ""), NO_TEXT, cleaned), upper)


def merchant_ids(names: pa.Array) -> pa.Array:
    """The `merchant_id` of each cleaned name."""
    hashes = [zlib.crc32(name) or 1 for name in names.cast(pa.binary()).to_pylist()]
    return pa.array(hashes, pa.uint32()).view(pa.int32())


def _rewrite(names: pa.Array, rules: tuple[tuple[str, str], ...]) -> pa.Array:
    for pattern, replacement in rules:
        matches = pc.match_substring_regex(names, pattern).fill_null(False)
        changed = pc.replace_substring_regex(names.filter(matches), pattern, replacement)
        names = pc.replace_with_mask(names, matches, changed)
    return names
