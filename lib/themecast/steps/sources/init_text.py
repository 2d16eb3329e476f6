"""The text of the settings that `init` writes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from themecast.config.load import UNANSWERED

_COLUMN_NOTES = {
    "customer_id": "never a full card number",
    "timestamp": "when the purchase happened; `Date + Time` joins two columns",
    "amount": "as billed; refunds have the opposite sign",
    "category": "an MCC, its description, or your own category",
    "merchant": "optional",
    "transaction_id": "optional; a row with a known id corrects the earlier one",
    "known_at": "optional; when the row reached you, such as the posting date",
    "currency": "optional; that of `amount`",
    "direction": "optional; debit or credit, where amounts have no sign",
    "credit": "optional; refunds, where they have a column of their own",
    "status": "optional; keeps declined, pending and reversed rows out",
    "am_pm": "optional; where AM or PM has a column of its own",
    "time_zone": "optional; each row's zone or offset, where it has a column of its own",
}
_OPTION_NOTES = {
    "date_format": ("DD/MM/YYYY", "for files that do not show whether the day comes first"),
    "timezone": ("UTC", "for times that are in another zone than the one below"),
    "decimal": (".", "for files that do not show what 1.234 means"),
    "spending": ("negative", "the sign of a purchase"),
    "amount_decimals": (2, "for amounts in minor units: with 2, 1050 is 10.50"),
    "encoding": ("cp1252", "for text files that are not UTF-8"),
    "currency": ("USD", "for feeds with several; add exchange_rates, such as {EUR: 1.08}"),
}
WORD_SETTINGS = {
    "status": ("statuses", "completed, pending, declined or reversed"),
    "direction": ("directions", "debit (spending), credit (a refund) or ignore"),
}
_TEMPLATE = """\
# Relative paths start at this file's folder.
workspace: {workspace}

transactions:
  path: {path}  # a file, a folder, or a pattern such as exports/*.csv
  columns:  # ours: theirs; a list allows several spellings, and [] stands for none
{lines}

timezone: UTC  # days, and times without an offset, are in this zone
themes: {themes}  # builtin (from MCCs), as_given, merchants, or a CSV map
sensitive_themes: exclude  # or allow, or a list of classes to allow, such as [health]

# Nights predict themes as they are. To choose messages too, name the customers who have agreed to
# be contacted, and your campaigns (value is per conversion, quota per day).
# consent: consent.csv  # a file or table, or `everyone`
# campaigns:
#   - {{name: example, theme: {theme}, value: 10.0, quota: 100}}
"""


@dataclass
class Draft:
    """Proposed settings, with what is still to be asked."""

    path: str
    columns: dict[str, tuple[str, ...]]
    left_out: Sequence[str]
    doubts: Mapping[str, str]
    """By our column: the question to ask."""
    unknown_words: Mapping[str, Sequence[str]]
    """For `status` and `direction`: their words that have no meaning yet."""
    options: dict[str, Any] = field(default_factory=dict)
    themes: str = "builtin"
    theme: str = "Hotels"
    folder_fault: str | None = None
    """Why the workspace cannot lie beside the settings."""

    def questions(self) -> list[str]:
        asked = [f"columns.{ours}: {question}" for ours, question in self.doubts.items()]
        if self.folder_fault:
            asked.append(f"workspace: which folder? {self.folder_fault}")
        for role, words in self.unknown_words.items():
            setting, choices = WORD_SETTINGS[role]
            asked.append(f"{setting}: is each of {listing(words)} {choices}?")
        return asked

    def text(self) -> str:
        elsewhere = f"{UNANSWERED}  # a folder for tables, without [ ] {{ }} | or \\ in its path"
        return _TEMPLATE.format(
            workspace=elsewhere if self.folder_fault else "./workspace  # for tables and models",
            path=quoted(self.path),
            lines="\n".join([*self._column_lines(), *self._word_lines(), *self._option_lines()]),
            themes=self.themes,
            theme=quoted(self.theme),
        )

    def _column_lines(self) -> Iterator[str]:
        for ours, note in _COLUMN_NOTES.items():
            if ours in self.doubts:
                yield f"    {ours}: {UNANSWERED}  # {self.doubts[ours]}"
            elif (theirs := self.columns.get(ours)) is not None:
                yield f"    {ours}: {quoted(theirs[0] if len(theirs) == 1 else theirs)}  # {note}"
            else:
                yield f"    # {ours}: ...  # {note}"
        if self.left_out:
            yield f"    # Left out: {listing(self.left_out)}"

    def _word_lines(self) -> Iterator[str]:
        for role, words in self.unknown_words.items():
            setting, choices = WORD_SETTINGS[role]
            yield f"  {setting}:  # theirs: ours"
            yield from (f"    {quoted(word)}: {UNANSWERED}  # {choices}" for word in words)

    def _option_lines(self) -> Iterator[str]:
        for name, (example, note) in _OPTION_NOTES.items():
            value = self.options.get(name)
            yield f"  {'' if value else '# '}{name}: {quoted(value or example)}  # {note}"


def listing(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names))


def quoted(value: Any) -> str:
    """YAML on one line, whatever the text holds."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)
