"""A first pass over whole exports, which writes nothing and settles how to read them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice

from themecast.errors import ThemecastError
from themecast.ingest.blocks import blocks_of, read_all, read_block
from themecast.ingest.csv_lines import OPEN_QUOTE
from themecast.ingest.damage import DamagedFileError
from themecast.ingest.endings import ends_mid_line
from themecast.ingest.layout import with_columns
from themecast.ingest.parse_stats import ParseStats
from themecast.ingest.plan import Block, Reading, ReadPlan, stated_reading
from themecast.ingest.records import Records
from themecast.ingest.rows import CARD_NUMBER, SECOND_HEADER, Rows
from themecast.ingest.text import mask
from themecast.ingest.times import possible_orders
from themecast.ingest.trailers import disagreement

Inspect = Callable[[Rows], None]
"""Runs a caller's own checks on some rows, and adds to their stats."""

_HEAD_BYTES = 1 << 20
_TOO_MANY_FOR_CHANCE = 10
_QUESTIONS = {
    "order": "the file does not show whether the day or the month comes first. Write dates like "
    "2024-01-31, or set `date_format` to DD/MM/YYYY, MM/DD/YYYY or YY/MM/DD",
    "decimal": "the file does not show whether that is a decimal mark or a thousands separator. "
    'Write 1234 or 1.2340, or set `decimal` to "." or ","',
}


@dataclass(frozen=True)
class BlockStats:
    export: str
    block: Block
    lines: int
    stats: ParseStats
    unreadable: ThemecastError | None = None


@dataclass(frozen=True)
class ExportProfile:
    """An export's final plan, and what its rows hold when they are read that way."""

    plan: ReadPlan
    stats: ParseStats

    def rejections(self) -> list[str]:
        """A line for each reason, commonest first, with the first place that shows it."""
        lines = []
        for reason, count in self.stats.counts["rejected"].most_common():
            line, cell = self.stats.examples[reason]
            value = self.plan.forgotten.without(cell)
            shown = f" ({mask(value)[:40]!r})" if value else ""
            more = f", and {count - 1:,} more like it" if count > 1 else ""
            lines.append(f"{self.plan.place(line)}: {reason}{shown}{more}")
        return lines

    def shown_reading(self) -> dict[str, str]:
        """The parts of the reading that these rows prove."""
        counts, reading = self.stats.counts, self.plan.reading
        is_shown = {
            "order": len(possible_orders(counts["order"])) == 1,
            "decimal": len(counts["decimal"]) == 1,
            "numbers": counts["numbers"]["dates"],
            "clock": reading.clock != Reading.clock,
        }
        answers = evidence(self.stats)
        return {topic: min(answers[topic]) for topic in is_shown if is_shown[topic]}

    def refuse_any_rejection(self) -> None:
        if not (faults := self.rejections()):
            return
        line, is_broken = self.stats.last_row or (0, False)
        if is_broken and self.plan.source.STRICT and ends_mid_line(self.plan):
            cut = f"The file ends in the middle of line {line:,}. Copy or export it again."
            raise DamagedFileError("\n".join([*faults, cut]))
        fix = "Correct or remove these rows."
        if self.plan.source.STRICT:
            fix += ' Name a title or a footer as in `unread_rows: ["Exported on *"]`.'
        raise ThemecastError("\n".join([*faults, fix]))


def total(profiled: Sequence[ExportProfile], name: str) -> int:
    """A count of rows over all files, such as "read"."""
    if name == "rejected":
        return sum(found.stats.counts["rejected"].total() for found in profiled)
    return sum(found.stats.counts["rows"][name] for found in profiled)


def merged(profiled: Sequence[ExportProfile], topic: str) -> Counter[str]:
    """One topic's counts over all files."""
    counts: Counter[str] = Counter()
    for found in profiled:
        counts.update(found.stats.counts[topic])
    return counts


def profile_block(
    plan: ReadPlan, block: Block, chunks: Iterable[Records], inspect: Inspect | None
) -> BlockStats:
    stats, lines = ParseStats(), 0
    try:
        for records in chunks:
            rows = Rows(records, plan)
            if inspect:
                inspect(rows)
            stats.add(rows.counted())
            stats.counts["rows"]["open"] += OPEN_QUOTE in records.malformed.values()
            lines = records.last_line
    except ThemecastError as error:  # raised by the driver, where Spark does not wrap it
        return BlockStats(plan.export.name, block, lines, stats, error)
    return BlockStats(plan.export.name, block, lines, stats)


def run_here(plans: Sequence[ReadPlan], inspect: Inspect | None = None) -> Iterator[BlockStats]:
    """Profile small exports in this process."""
    for plan in plans:
        for block in blocks_of(plan):
            yield profile_block(plan, block, read_block(plan, block), inspect)


def profile(
    plans: Sequence[ReadPlan], run: Callable[[Sequence[ReadPlan]], Iterable[BlockStats]]
) -> list[ExportProfile]:
    """Read every row; then again, in the exports that showed our first reading to be wrong."""
    done: dict[str, ExportProfile] = {}
    pending = list(plans)
    while pending:
        blocks = sorted(run(pending), key=lambda found: found.block)
        found = [_added_up(p, [b for b in blocks if b.export == p.export.name]) for p in pending]
        done |= {one.plan.export.name: one for one in found}
        pending = [better for one in found if (better := _corrected(one)) != one.plan]
    for one in done.values():
        _check_trailers(one)
    return [done[plan.export.name] for plan in plans]


def with_likely_reading(plans: Sequence[ReadPlan]) -> list[ReadPlan]:
    """The plans with the reading that the first file's head suggests, to spare a second pass."""
    head = ParseStats()
    for plan in islice((plan for plan in plans if plan.export.format == "csv"), 1):
        head = profile_block(
            plan, ("", 0), islice(read_all(replace(plan, block_bytes=_HEAD_BYTES)), 1), None
        ).stats
    likely = {topic: min(answers) for topic, answers in evidence(head).items() if len(answers) == 1}
    return [
        replace(p, reading=Reading(**likely | stated_reading(p.source, p.export))) for p in plans
    ]


def evidence(stats: ParseStats) -> dict[str, set[str]]:
    """For each part of a Reading, the answers that the rows leave open."""
    long_ids, marks = stats.counts["long_ids"], set(stats.counts["decimal"])
    orders, clocks = possible_orders(stats.counts["order"]), stats.counts["clock"]
    return {
        "order": orders,
        "decimal": marks or {".", ","},
        "long_ids": {"cards" if long_ids["cards"] >= long_ids["ids"] else "ids"},
        "numbers": {"dates" if stats.counts["numbers"]["dates"] else "doubtful"},
        "clock": {max(clocks, key=clocks.__getitem__, default="hhmm")},
    }


def _added_up(plan: ReadPlan, blocks: Sequence[BlockStats]) -> ExportProfile:
    stats, lines_before, lines = ParseStats(), {}, 0
    for block in blocks:
        if block.unreadable:
            raise block.unreadable
        lines_before[block.block] = lines
        stats.add(block.stats, lines)
        lines += block.lines
    return ExportProfile(replace(plan, lines_before=lines_before), stats)


def _check_trailers(found: ExportProfile) -> None:
    source = found.plan.source
    if fault := disagreement(found.stats.sections, source.trailers, all_of_them=source.STRICT):
        raise DamagedFileError(f"{found.plan.place(fault[0])}: {fault[1]}")


def _corrected(found: ExportProfile) -> ReadPlan:
    plan, stats = found.plan, found.stats
    if stats.counts["rows"]["open"] and len(plan.lines_before) > len(plan.export.paths):
        return replace(plan, in_one_block=True)
    if SECOND_HEADER in stats.examples:
        raise ThemecastError(
            f"{plan.place(stats.examples[SECOND_HEADER][0])} is a second header, with other "
            "columns than the first. Save each table as a file of its own."
        )
    if new := list(stats.counts["new_columns"]):
        layout = with_columns(plan.export.name, plan.layout, new, plan.fields, plan.source)
        if layout.positions != plan.layout.positions:
            return replace(plan, layout=layout)
    reading, stated = asdict(plan.reading), stated_reading(plan.source, plan.export)
    left_open = evidence(stats)
    if plan.has_long_ids and stats.counts["long_ids"]["cards"] < _TOO_MANY_FOR_CHANCE:
        left_open["long_ids"] = {"ids"}
    for topic, answers in left_open.items():
        if topic in stated:
            continue
        if topic in stats.examples and len(answers) != 1:
            line, value = stats.examples[topic]
            raise ThemecastError(
                f"{plan.place(line)}: {mask(value)!r} is ambiguous, as {_QUESTIONS[topic]}."
            )
        matters = topic in stats.examples or (topic == "order" and stats.counts["order"])
        if matters and answers and reading[topic] not in answers:
            reading[topic] = min(answers)
    cards = sum(n for reason, n in stats.counts["rejected"].items() if CARD_NUMBER in reason)
    if reading["long_ids"] == "cards" and cards > stats.counts["rows"]["read"] / 2:
        raise ThemecastError(
            f"{plan.export.name}: the customer ids are full card numbers, which themecast does "
            "not store. Export a customer number or a token instead. If these are tokens in the "
            "form of card numbers, set `ids_are_tokens: true`."
        )
    return replace(plan, reading=Reading(**reading))
