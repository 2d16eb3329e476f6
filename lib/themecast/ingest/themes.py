"""Maps raw categories, which are MCCs or descriptions in any wording, to themes."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from themecast.config.sources import Source
from themecast.config.themes import SENSITIVE_CLASSES
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.small import read_small_table
from themecast.ingest.text import key

UNKNOWN = "Uncategorised"
BUILTIN_PATH = Path(__file__).with_name("themes.csv")

_FIELDS = (
    Field("theme", required=True),
    Field("category", spellings=("mcc", "code", "description", "merchant category code")),
    Field("sensitive"),
    Field("keywords"),
)
_CODE = re.compile(
    r"""
    [\W_]* (?: (?: mcc | merchant | category | code ) [\W_]* )*
    0* (\d{3,4}) (?: [.,]0+ )?
    (?: [\W_]* $ | [\W_]+ (?= [^\W\d] ) )
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""A code alone or before its description: 5912, 05912, ="5912", MCC_5912 or 5912 - Drugs."""
_ANY_CODE = re.compile(r"(?<!\d)0*(\d{4})(?!\d)")
_FILLER = re.compile(r"\b(and|or|the|of|etc|nec|not elsewhere classified)\b")
_SHOP = re.compile(r"\b(shop|outlet)(?=s?\b)")
_NOT_THE_BRAND = re.compile(r"\b(hotel|motel|inn|resort|intl|international|corp|inc|ltd)s?\b")
_SHORTEST_PART = 14  # letters; a shorter prefix or near match is too ambiguous


class Label(NamedTuple):
    theme: str
    sensitive: str | None = None


@dataclass(frozen=True)
class ThemeMap:
    """A map file. Its codes also cover the descriptions that card networks publish for them."""

    labels: dict[str, Label]
    """By theme."""
    categories: dict[str, Label]
    """By four-digit code, or by a description without case and punctuation."""
    keywords: dict[str, Label]

    @property
    def themes(self) -> list[str]:
        return list(self.labels)

    def label(self, category: str | None) -> Label:
        """The theme by code, else by description, else by keyword; UNKNOWN if none says."""
        if not category:
            return Label(UNKNOWN)
        code = _CODE.match(category)
        wording = _wording(category)
        exact = (code and self.categories.get(code[1].zfill(4))) or self._descriptions.get(wording)
        if exact:
            return exact
        # Where a code stands elsewhere, as in "Other (7995)", it counts only if it is sensitive.
        for found in _ANY_CODE.findall(category):
            if (by_code := self.categories.get(found)) and by_code.sensitive:
                return by_code
        by_word = next(iter(self._by_keywords(category)), None)
        if by_word and by_word.sensitive:
            similar = self._similar(wording)
            return similar if similar and similar.sensitive else by_word
        return self._similar(wording) or by_word or self._brand(category) or Label(UNKNOWN)

    def cleared_label(self, category: str) -> Label:
        """For a category that is not sensitive after all. It gets no theme such as Pharmacies."""
        labels = [self.label(category), *self._by_keywords(category)]
        return next((label for label in labels if not label.sensitive), Label(UNKNOWN))

    @cached_property
    def _descriptions(self) -> dict[str, Label]:
        published: dict[str, list[Label]] = defaultdict(list)
        for code, text in _published():
            if code in self.categories:
                published[_wording(text)].append(self.categories[code])
        return {
            **{wording: max(found, key=_is_sensitive) for wording, found in published.items()},
            **{_wording(theme): label for theme, label in self.labels.items()},
            **self.categories,
        }

    def _similar(self, wording: str) -> Label | None:
        """The label of a description that was cut short, added to, abbreviated or misspelt."""
        from rapidfuzz import fuzz, process

        if len(wording) < _SHORTEST_PART:
            return None
        known = self._descriptions
        longer = {label for other, label in known.items() if other.startswith(wording)}
        if len(longer) == 1:
            return longer.pop()
        if near := process.extractOne(wording, list(known), scorer=fuzz.ratio, score_cutoff=82):
            return known[near[0]]
        starts = (wording[:length] for length in range(len(wording), _SHORTEST_PART - 1, -1))
        return next((known[start] for start in starts if start in known), None)

    def _brand(self, category: str) -> Label | None:
        """The label of an airline, car hire firm or hotel chain that has a code of its own."""
        words = _NOT_THE_BRAND.sub("", _words(category)).split()
        starts = ("".join(words[:count]) for count in range(len(words), 0, -1))
        return next((self._brands[start] for start in starts if start in self._brands), None)

    @cached_property
    def _brands(self) -> dict[str, Label]:
        return {
            key(_NOT_THE_BRAND.sub("", _words(text))): self.categories[code]
            for code, text in _published()
            if code.startswith("3") and code in self.categories
        }

    @cached_property
    def _keyword_pattern(self) -> tuple[re.Pattern[str], list[Label]]:
        # The longest first, so that "hotel casino" uses up the word "casino".
        words = sorted(self.keywords, key=len, reverse=True)
        patterns = [_pattern(word, self.keywords[word]) for word in words]
        either = "|".join(f"({pattern})" for pattern in patterns) or "(?!)"
        return re.compile(rf"\b(?:{either})\b"), [self.keywords[word] for word in words]

    def _by_keywords(self, category: str) -> list[Label]:
        """The labels of its keywords: sensitive ones first, then those of longer words."""
        pattern, labels = self._keyword_pattern
        found = [(labels[(m.lastindex or 1) - 1], m[0]) for m in pattern.finditer(_words(category))]
        found.sort(key=lambda hit: (_is_sensitive(hit[0]), len(hit[1])), reverse=True)
        return [label for label, _ in found]


@cache
def builtin_map() -> ThemeMap:
    """Our own 89 themes."""
    return read_map(str(BUILTIN_PATH))


def read_map(path: str) -> ThemeMap:
    """A map whose rows give a `theme` its `category`: codes, ranges or descriptions, split by |."""
    source = Source.model_validate({"path": path, "unread_rows": "Model-labelled: *"})
    faults: list[str] = []
    rows = read_small_table(source, _FIELDS, faults=faults)
    names, classes = {key(UNKNOWN): UNKNOWN}, {}
    for row in rows:
        theme = names.setdefault(key(row.values["theme"]), row.values["theme"])
        if sensitive := row.values.get("sensitive", "").casefold():
            if sensitive not in SENSITIVE_CLASSES:
                faults.append(
                    f"{row.place}: sensitive is {sensitive!r}. Leave it blank, or use one of "
                    f"{', '.join(SENSITIVE_CLASSES)}."
                )
            classes[theme] = sensitive
    labels = {theme: Label(theme, classes.get(theme)) for theme in names.values()}
    ranged: dict[str, Label] = {}
    single: dict[str, Label] = {}
    keywords: dict[str, Label] = {}
    for row in rows:
        label = labels[names[key(row.values["theme"])]]
        keywords |= dict.fromkeys(_split(row.values.get("keywords", "")), label)
        for category in _split(row.values.get("category", "")):
            if ends := re.fullmatch(r"(\d{3,4}) ?[-–] ?(\d{3,4})", category):
                ranged |= {f"{code:04}": label for code in range(int(ends[1]), int(ends[2]) + 1)}
                continue
            first = single.setdefault(category_key(category), label)
            if first != label:
                faults.append(
                    f"{row.place}: {category!r} is in both {first.theme!r} and {label.theme!r}. "
                    "Keep it in one."
                )
    if faults:
        raise ThemecastError("\n".join(faults))
    if not (ranged or single or keywords):
        raise ThemecastError(f"{path} maps nothing. Give it the columns `category` and `theme`.")
    return ThemeMap(labels, ranged | single, keywords)


def category_key(category: str) -> str:
    """What the spellings of one code, or of one description, share."""
    code = _CODE.fullmatch(category)
    return code[1].zfill(4) if code else _wording(category)


@cache
def _published() -> list[tuple[str, str]]:
    """Each code with each description that ISO, a card network or a processor gives it."""
    import iso18245

    return sorted(
        {
            (entry.mcc, text)
            for entry in iso18245.get_all_mccs()
            for name, text in entry._asdict().items()
            if isinstance(text, str) and text and name != "mcc"
        }
    )


def _pattern(keyword: str, label: Label) -> str:
    """A sensitive keyword is found with its words run together too, as in FAMILYPLANNING."""
    gap = r"s?\ ?" if label.sensitive else r"s?\ "
    return gap.join(map(re.escape, _words(keyword).split())) + (r"\w*" if "*" in keyword else "s?")


def _split(cell: str) -> list[str]:
    return [part.strip() for part in cell.split("|") if key(part)]


def _words(text: str) -> str:
    text = re.sub(r"([a-z])([A-Z])", r"\1 \2", text).casefold().replace("'", "")
    return " ".join(_FILLER.sub(" ", re.sub(r"[\W_]+", " ", text)).split())


@lru_cache(maxsize=10_000)
def _wording(text: str) -> str:
    """What spellings of one description share: no case, punctuation, plurals or small words."""
    words = _SHOP.sub("store", _words(re.sub(r"^(\d+)\.0+$", r"\1", text.casefold())))
    return key(re.sub(r"(?<=\w{3})s\b", "", words))


def _is_sensitive(label: Label) -> bool:
    return label.sensitive is not None
