"""Gives rows their theme, sensitive class and merchant, by the `themes` setting."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.themes import THEME_MODES
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.ingest.cards import ids_without_cards, without_cards
from themecast.ingest.merchants import clean_merchants, merchant_ids
from themecast.ingest.text import by_value
from themecast.ingest.themes import UNKNOWN, Label, ThemeMap, builtin_map, category_key, read_map

MAX_THEMES = 65_000
_MAX_MERCHANTS = 60_000  # leaves ids for another `themes` setting
_MOST_NAMED = 20
_RULES = 3
"""Raise it when the code would label or mask a stored row otherwise, to relabel the stored rows."""


@dataclass(frozen=True)
class Labeller:
    mode: str
    """One of "map", "as_given" and "merchants"."""
    own_map: ThemeMap | None = None
    """The user's, in place of ours."""
    known: tuple[str, ...] = ("",)
    """The names of the themes that have ids; the index is the id."""
    cleared: frozenset[str] = frozenset()
    """The categories under `not_sensitive`, by `category_key`."""
    _seen: dict[str | None, Label] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, themes: str, not_sensitive: Iterable[str] = ()) -> "Labeller":
        """For the settings of these names."""
        cleared = frozenset(map(category_key, not_sensitive))
        if themes not in THEME_MODES:
            return cls("map", read_map(themes), cleared=cleared)
        return cls("map" if themes == "builtin" else themes, cleared=cleared)

    @property
    def stamp(self) -> str:
        """Changes when rows would get other labels."""
        return fingerprint([self.mode, self.own_map, builtin_map(), sorted(self.cleared), _RULES])

    @property
    def possible_themes(self) -> list[str] | None:
        """Every theme that a row can get; None where the data decides."""
        return (self.own_map or builtin_map()).themes if self.mode == "map" else None

    def sensitive_class(self, theme: str) -> str | None:
        """The class of a theme whose rows are all sensitive."""
        if self.mode == "map":
            return (self.own_map or builtin_map()).label(theme).sensitive
        return self._label(theme).sensitive if self.mode == "as_given" else None

    def sensitive_categories(self, categories: pa.Array) -> pa.Array:
        """`class:category` for each row that has a sensitive class."""
        classes = self._by_category(categories, "sensitive")
        return pc.binary_join_element_wise(classes, categories, ":").drop_null()

    def theme_names(self, categories: pa.Array, merchants: pa.Array) -> pa.Array:
        """Each row's theme, before spellings are merged."""
        if self.mode == "merchants":
            return by_value(merchants, clean_merchants).fill_null(UNKNOWN)
        return self._by_category(categories, "theme").fill_null(UNKNOWN)

    def with_ids(self, known: Sequence[str], counts: Counter[str]) -> "Labeller":
        """With the known themes' ids, and ids for new ones, commonest first."""
        names, have = list(known), {self._identity(name) for name in known}
        for name in sorted(counts, key=lambda name: (-counts[name], name)):
            name = UNKNOWN if self.mode == "merchants" and len(names) >= _MAX_MERCHANTS else name
            if self._identity(name) not in have:
                names.append(name)
                have.add(self._identity(name))
        if len(names) - 1 > MAX_THEMES:
            raise ThemecastError(
                f"The transactions have over {MAX_THEMES:,} themes, the limit for a workspace, so "
                "nothing was loaded. Check `transactions.columns.category`, or group the "
                "categories with a map under `themes`."
            )
        return Labeller(self.mode, self.own_map, tuple(names), self.cleared)

    def labels(self, categories: pa.Array, merchants: pa.Array) -> dict[str, pa.Array]:
        """The columns that follow from rows' raw categories and merchants."""
        ids, spellings = self._ids, merchants.dictionary_encode()
        cleaned = clean_merchants(spellings.dictionary)
        merchant = cleaned.take(spellings.indices)
        names = merchant if self.mode == "merchants" else self._by_category(categories, "theme")
        unknown = ids.get(self._identity(UNKNOWN), 0)
        theme_id = by_value(
            names,
            lambda found: pa.array(
                [ids.get(self._identity(n), unknown) for n in found.to_pylist()], "int32"
            ),
        ).fill_null(unknown)
        return {
            "theme": pa.array(self.known).take(theme_id),
            "theme_id": theme_id,
            "sensitive": self._by_category(categories, "sensitive"),
            "merchant": merchant,
            "merchant_id": by_value(cleaned, merchant_ids).take(spellings.indices).fill_null(0),
        }

    def relabel(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Stored rows with card numbers masked and their labels worked out again."""
        for batch in batches:
            new = {name: without_cards(batch[name]) for name in ("category", "merchant_raw")}
            new |= self.labels(new["category"], new["merchant_raw"])
            new["transaction_id"] = ids_without_cards(batch["transaction_id"])
            yield pa.record_batch({n: new.get(n, batch[n]) for n in batch.schema.names})

    def _identity(self, theme: str) -> str:
        """What spellings of one theme share."""
        return re.sub(r"^0+(?=\d+$)", "", theme.casefold()) if self.mode == "as_given" else theme

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {self._identity(name): n for n, name in reversed(list(enumerate(self.known)))}

    def _by_category(self, categories: pa.Array, part: str) -> pa.Array:
        def convert(found: pa.Array) -> pa.Array:
            return pa.array([getattr(self._label(c), part) for c in found.to_pylist()], "string")

        return by_value(categories, convert)

    def _label(self, category: str) -> Label:
        if category not in self._seen:
            is_cleared = category_key(category) in self.cleared
            look_up = ThemeMap.cleared_label if is_cleared else ThemeMap.label
            label = look_up(builtin_map(), category)
            if self.own_map:
                own = look_up(self.own_map, category)
                label = Label(own.theme, own.sensitive or label.sensitive)
            elif self.mode == "as_given":
                label = Label(" ".join(category.split()), label.sensitive)
            self._seen[category] = label
        return self._seen[category]


def kept_out(counts: Counter[str], allowed: Container[str]) -> dict[str, dict[str, int]]:
    """From counts of `sensitive_categories`: by class not allowed, its categories' rows."""
    classes: dict[str, dict[str, int]] = {}
    for name, rows in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])):
        sensitive, category = name.split(":", 1)
        if sensitive not in allowed:
            classes.setdefault(sensitive, {})[category] = rows
    return classes


def kept_out_lines(classes: Mapping[str, Mapping[str, int]]) -> list[str]:
    """What a summary says of `kept_out`."""
    lines = []
    for sensitive, categories in classes.items():
        named = [f"{name[:120]!r} ({rows:,})" for name, rows in categories.items()]
        more = f", and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        total = sum(categories.values())
        lines.append(
            f"{total:,} {'row is' if total == 1 else 'rows are'} kept out of models and campaigns "
            f"as {sensitive}; categories: {', '.join(named[:_MOST_NAMED])}{more}."
        )
    if lines:
        lines.append("If a category is wrongly classed, list it under `not_sensitive`.")
    return lines


def tidy_codes(categories: pa.Array) -> pa.Array:
    """Categories with an MCC written one way: 742, 0742 and 742.0 all become 0742."""

    def convert(found: pa.Array) -> pa.Array:
        whole = pc.replace_substring_regex(
            found, r"^(\d)[,.' \x{202f}](\d{3})$|^(\d+)[.,]0+$", r"\1\2\3"
        )
        return pc.replace_substring_regex(whole, r"^0*(7(?:4[234]|63|80))$", r"0\1")

    return by_value(categories, convert)
