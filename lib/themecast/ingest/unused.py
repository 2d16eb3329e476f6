"""Recognises columns that change what an amount means: a status, a direction or a currency.

Those that change a time are told by `time_marks`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.blocks import read_all
from themecast.ingest.currencies import BY_NUMBER, lettered
from themecast.ingest.fields import Field
from themecast.ingest.meanings import DIRECTIONS, STATUSES, word_key
from themecast.ingest.numbers import currency_code
from themecast.ingest.plan import Reading, ReadPlan
from themecast.ingest.text import key, mask, tidy
from themecast.ingest.time_marks import MARKS, mark_of

ROLES = ("status", "direction", "currency")
_HEAD_ROWS, _HEAD_BYTES = 5000, 1 << 19
_MOST_WORDS = 20

# Patterns for a header without case and punctuation.
_TRANSACTION = "(transaction|trans|tran|txn|tx|trx|payment|entry|record|buchungs|umsatz)"
_MARK = "(indicator|ind|flag|code|cd|marker|mark|sign|type|kennzeichen|kz)?"
_NAMES = {
    "status": (
        "(?!marital|employ|resid|loyalty|custom|member|account|card|merchant).*(status|statut).*"
        f"|({_TRANSACTION}|auth.*)(state|result|outcome|response|resp|decision){_MARK}"
        f"|(result|outcome|response|resp|decision|estado|zustand|declinereason){_MARK}"
        f"|(is|was)?(approved|declined?|reversed|reversal|pending|void|voided|cancell?ed|storno)"
        + _MARK
    ),
    "direction": (
        f"{_TRANSACTION}?(amount)?(direction|dc|drcr|crdr|dbcr|crdb|cdtdbt|debit(or)?credit"
        f"|credit(or)?debit|sollhaben|sh|afbij|inout|sign|sens|vorzeichen){_MARK}|cd"
        f"|is(refund|return|credit|debit)|(refund|return|credit|debit)(indicator|ind|flag)"
    ),
    "currency": ".*(currenc|ccy|w(ä|ae)hrung|moneda|devise|valuta(?!d|t)).*|(.*curr|cur)(code|cd)?",
}
_FLAG_NAMES = {
    "status": "(is|was|has)?(success(ful)?|succeeded|failed|authori[sz]ed|accepted|rejected|denied"
    f"|settled|cleared|posted|booked|completed?|reverted){_MARK}",
    "direction": f"(is|was)?(refund(ed)?|return(ed)?|chargeback|credit|debit){_MARK}",
}
"""With yes and no for values; else these may be dates or amounts."""
_FLAGS = {"y", "n", "yes", "no", "true", "false", "t", "f", "0", "1", "x", "j"}
_CODE_NAMES = {"status": "rc|actioncode|errors?(code)?", "direction": "proc(essing)?code"}
"""Where some rows have zeros or nothing, for a plain purchase, and others have more."""
_STATE_NAME = "state|stat|ad|auth|approval|disposition"
_STATE_CODES = {*"acdfprsv", "app", "apr", "dec", "dcl", "pen", "pnd", "rej", "rev"}
"""A `State` with only these is no part of an address."""
_TYPICAL_WORDS = {
    "status": re.compile(
        "decl(ined?)?$|refus(ed|ée?)?$|rejeté|annulé|rifiutat|annullat|rechazad|denegad|recusad"
        "|geweigerd|insufficient(funds|balance)|donothonou?r|notauthori[sz]ed"
    ),
    "direction": re.compile("(rfd|rfnd|avoir|estorno|rimborso|reembolso|terugbetaling|incoming)$"),
}
"""Words that show a column's role, though we do not presume to know their meaning."""
_KIND_NAME = f"{_TRANSACTION}(type|typ|kind|code|art)"
_MEASURE = re.compile("(amount|amt|betrag|rate|fee|date|time|datum)$|(amount|amt|betrag)in(?!d)")
"""Such as `Foreign Currency Amount` or `Status Date`."""
_CHANNELS = re.compile(
    "online|chip|pin|swipe|pos|contactless|ecom|instore|atm|moto|mobile|recurring|present|manual"
)
_PROSE = "name|merchant|vendor|payee|memo|note|comment|descr"
_REFUND = re.compile(r"(?i)refund|chargeback|gutschrift|erstattung|rembours|devoluci")
_BILLED = (
    "bill|home|base(cur|ccy)|account|acct|settle|posted|converted|charged|statement|domestic|abrech"
)
_FOREIGN = "foreign|orig|source|fx|merchant|fremd|ursprung"
_CURRENCIES = re.compile(
    "|".join(BY_NUMBER.values()) + "|[$¥]|EUROS?|YEN|(US )?DOLLARS?|(POUND )?STERLING"
)
_MAJOR_CURRENCIES = {"USD", "EUR", "GBP", "JPY", "CHF", "CAD", "AUD", "CNY", "INR"}
_HARM = {
    "status": "declined and reversed rows would count as purchases",
    "direction": "refunds without a sign would count as purchases",
    "currency": "amounts in other currencies would be added up unconverted",
}


def unused_columns(plans: Sequence[ReadPlan]) -> list[str]:
    """A line for each of `suspects`, from one export of each shape."""
    one_of_each = {plan.layout.header: plan for plan in plans}.values()
    found = dict.fromkeys(pair for plan in one_of_each for pair in suspects(plan))
    return [
        f"The column {mask(name)[:60]!r} is not used, and looks like a {role}; if it is one, "
        f"{_HARM[role]}. Name it as `{role}` under `transactions.columns`, or write `{role}: []`."
        for name, role in found
        if role in ROLES
    ]


def suspects(plan: ReadPlan) -> list[tuple[str, str]]:
    """Each unused column that may have a role which the settings leave open, and that role."""
    taken = set(plan.layout.positions.values())
    unused = [name for at, name in enumerate(plan.layout.header) if at not in taken and key(name)]
    settled = {*plan.source.columns, *plan.layout.positions.keys() - {"status"}}
    if not (unused and {*ROLES, *MARKS} - settled):
        return []
    cells = head_cells(plan, unused) if plan.export.paths else {}
    roles = ((name, role_of(name, words_in(cells.get(name)))) for name in unused)
    return [(name, role) for name, role in roles if role and role not in settled]


def head_cells(plan: ReadPlan, names: Iterable[str]) -> dict[str, pa.Array]:
    """These columns' cells in an export's first rows."""
    positions = {name: plan.layout.header.index(name) for name in names}
    head = replace(
        plan,
        layout=replace(plan.layout, positions=positions),
        fields=tuple(map(Field, positions)),
        reading=Reading(),
        block_bytes=_HEAD_BYTES,
    )
    chunks = (records for records in read_all(head) if len(records.lines))
    cells = next((records.cells for records in islice(chunks, 1)), {})
    return {
        name: column[:_HEAD_ROWS]
        for name, column in cells.items()
        if not pa.types.is_nested(column.type) and not pa.types.is_binary(column.type)
    }


def words_in(cells: pa.Array | None) -> Counter[str]:
    """The rows of each distinct value. A blank is ""."""
    if cells is None:
        return Counter()
    found = pc.value_counts(tidy(cells).fill_null(""))
    return Counter(dict(zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)))


def role_of(name: str, words: Counter[str]) -> str | None:
    """One of ROLES or MARKS, by a column's name or else by its values."""
    if role := next((role for role in ROLES if is_plainly(role, name, words)), None):
        return role
    filled = [word for word in words if word]
    if role := next((role for role in ROLES if _has_values_of(role, filled)), None):
        return role
    if _has_currency_numbers(name, filled):
        return "currency"
    if mark := mark_of(name, filled):
        return mark
    is_channel = bool(filled) and all(_CHANNELS.search(key(word)) for word in filled)
    has_codes = len(filled) > 1 and all(len(word) <= 3 for word in filled)
    is_kind = is_named_as_kind(name) or (key(name) in ("type", "kind") and has_codes)
    names_refunds = len(filled) <= _MOST_WORDS and any(map(_REFUND.search, filled))
    return "direction" if names_refunds or (is_kind and not is_channel) else None


def is_plainly(role: str, name: str, words: Counter[str]) -> bool:
    """Whether a column has the role by its name, or by a name that its flags or codes bear out."""
    if is_named_as(role, name):
        return True
    filled = {key(word) for word in words if word}
    if role not in _FLAG_NAMES or not 0 < len(filled) <= _MOST_WORDS:
        return False
    if re.fullmatch(_FLAG_NAMES[role], key(name)):
        return {word.lower().removesuffix(".0") for word in words if word} <= _FLAGS
    if role == "status" and re.fullmatch(_STATE_NAME, key(name)) and filled <= _STATE_CODES:
        return True
    if role == "direction" and "" in words and filled == {"cr"}:
        return True
    is_mixed = len({bool(word.strip("0")) for word in words}) > 1
    is_coded = is_mixed and re.fullmatch(_CODE_NAMES[role], key(name))
    is_marked = any(map(_TYPICAL_WORDS[role].match, filled)) and not re.search(_PROSE, key(name))
    return bool(is_coded) or is_marked


def is_named_as(role: str, name: str) -> bool:
    return bool(re.fullmatch(_NAMES[role], key(name))) and not _MEASURE.search(key(name))


def is_named_as_kind(name: str) -> bool:
    """Whether a column is the transaction's type, which may or may not tell refunds apart."""
    return bool(re.fullmatch(_KIND_NAME, key(name)))


def is_billed(name: str) -> bool:
    """Whether a column's name says that it is in the account's own currency."""
    has_code = any(map(_CURRENCIES.fullmatch, _parts(name)))
    return not is_foreign(name) and (has_code or bool(re.search(_BILLED, key(name))))


def is_foreign(name: str) -> bool:
    """Whether a column's name says that it is in the currency that the merchant charged."""
    return bool(re.search(_FOREIGN, key(name)))


def _parts(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return [currency_code(part) for part in re.split(r"[\s_()\[\]/.,-]+", spaced) if part]


def _has_currency_numbers(name: str, words: Sequence[str]) -> bool:
    """Whether nearly all values are ISO's numeric codes. One alone may be a branch's number."""
    known = {lettered(word) for word in words[:200] if lettered(word) != word}
    is_conclusive = len(known) > 1 or key(name) in ("unit", "units", "iso", "denomination")
    return is_conclusive and len(known) >= 0.75 * len(words) and bool(known & _MAJOR_CURRENCIES)


def _has_values_of(role: str, words: Sequence[str]) -> bool:
    if role == "currency":
        codes = sum(bool(_CURRENCIES.fullmatch(currency_code(word))) for word in words[:200])
        return codes > len(words[:200]) / 2
    if not 0 < len(words) <= _MOST_WORDS:
        return False
    meanings = STATUSES if role == "status" else DIRECTIONS | {"+": "credit", "-": "debit"}
    keys = {word_key(word) for word in words}
    if role == "status":  # "Declined - no funds" is one too; "reversal" is as often a direction
        keys = {word_key(re.split(r"[\s:(-]", word)[0]) for word in words} - set(DIRECTIONS)
    known = keys & set(meanings)
    # A short word, such as C, IN or OK, counts only where its opposite is there and nothing else.
    is_pair = known == keys and len({meanings[word] for word in known}) > 1
    is_spelt_out = any(len(word) > 4 or word in ("sale", "void") for word in known)
    return is_pair or (is_spelt_out and len(known) >= len(keys) / 5)
