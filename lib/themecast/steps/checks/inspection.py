"""Runs each of a night's checks, going on after a mistake, and then counts the audiences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from themecast.allocation.audiences.overlaps import AudienceCounts, count_audiences
from themecast.allocation.rules.catalogue import read_catalogue
from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.campaigns import Campaign
from themecast.config.salvage import SalvagedCampaign
from themecast.config.settings import Settings
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.files import find_exports
from themecast.ingest.text import key
from themecast.runtime.tasks import map_partitions
from themecast.steps.checks.customers import (
    NotLoadedError,
    UntouchedWorkspace,
    latest_day,
    view_on,
    with_sources_loaded,
)
from themecast.steps.checks.findings import Findings
from themecast.steps.contacts.outputs import (
    AudienceLists,
    audience_file_faults,
    list_faults,
    read_lists,
)
from themecast.steps.decisions.outputs import (
    Audiences,
    settings_faults,
    theme_finder,
    with_merchants,
    with_pilots,
    with_unscored_ids,
)
from themecast.steps.delivery.outputs import check_delivery
from themecast.steps.learning.outputs import check_reports
from themecast.steps.sources.outputs import parts_in_force, rows_of
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_FOR_READING = {"workspace", "schema", "timezone", "spark", "transactions", "customers", "holdings"}
_FOR_READING |= {"themes", "sensitive_themes", "not_sensitive", "features"}
"""Without one of these settings, the data would be misread."""


def inspect(
    conf: Settings, as_of: date | None, spark: SparkSession | None, findings: Findings
) -> None:
    with findings.catching():
        findings.catalogue = read_catalogue(conf)
    campaigns = [*{key(c.name): c for c in reversed(findings.catalogue.campaigns)}.values()][::-1]
    findings.add(findings.catalogue.faults)
    if conf.campaigns or "campaigns" in findings.dropped:
        # Other checks load the campaigns for their names, and must not trip over the same faults.
        names = [Campaign.model_construct(name=c.name, formerly=c.formerly) for c in campaigns]
        conf = conf.model_copy(update={"campaigns": tuple(n for n in names if key(n.name))})
        findings.add(settings_faults(conf, campaigns))
    else:
        findings.notes.append("No campaigns are set, so a night sends no messages.")
    workspace = UntouchedWorkspace(conf, spark)
    with findings.catching(), workspace.tracking():
        has_lists = _check_files(workspace, campaigns, as_of, findings)
        try:
            _check_data(workspace, campaigns, as_of, has_lists, findings)
        except (NotLoadedError, ThemecastError) as error:
            findings.add([str(error)] if isinstance(error, ThemecastError) else [])
            cause = error if isinstance(error, NotLoadedError) else "See the mistakes."
            findings.notes.append(f"Audiences were not counted, nor conditions tried. {cause}")
            current = [c for c in campaigns if not (c.end and as_of and c.end < as_of)]
            findings.add(audience_file_faults(conf, current))
            if not findings.dropped & _FOR_READING:
                _spelt(current, theme_finder(conf, None).spell, findings)


def _check_files(
    workspace: Workspace, campaigns: list[Campaign], as_of: date | None, findings: Findings
) -> bool:
    """Returns whether consent and suppression can be read."""
    conf = workspace.conf
    findings.add(faults := list_faults(workspace))
    for source in filter(None, (conf.transactions, conf.customers, conf.holdings)):
        with findings.catching():
            find_exports(source)
    with findings.catching():
        check_reports(workspace, as_of or date.max)
    if conf.deliver.nightly:
        with findings.catching():
            check_delivery(workspace, campaigns)
    lacks = findings.dropped & {"consent", "suppression", "channels"}
    return bool(conf.consent) and not (faults or lacks)


def _check_data(
    stored: Workspace,
    campaigns: list[Campaign],
    as_of: date | None,
    has_lists: bool,
    findings: Findings,
) -> None:
    conf = stored.conf
    if findings.dropped & _FOR_READING:
        raise NotLoadedError("First mend the settings.")
    if not (conf.transactions or conf.holdings):
        raise ThemecastError("The settings name no source. Add `transactions: FILE`.")
    with with_sources_loaded(stored) as workspace:
        if workspace is not stored:
            findings.notes.append("The exports are not loaded yet, and were read for this check.")
        day = as_of or latest_day(workspace)
        if ended := [c.name for c in campaigns if c.end and c.end < day]:
            findings.notes.append(f"Ended before {day}, and not counted: {len(ended):,}.")
        spelt, faulty = _with_names(workspace, day, campaigns, findings)
        current = [c for c in spelt if c.name not in ended]
        with findings.catching():
            sound = [c for c in current if not isinstance(c, SalvagedCampaign)]
            findings.warnings += map(_unmarked, with_pilots(workspace, day, sound)[1])
        if current:
            _count(workspace, day, current, faulty, has_lists, findings)


def _with_names(
    workspace: Workspace, day: date, campaigns: Sequence[Campaign], findings: Findings
) -> tuple[list[Campaign], set[str]]:
    """The campaigns as far as they can be spelt, and the names of those that cannot be in full."""
    spelt, faulty = _spelt(campaigns, theme_finder(workspace.conf, workspace).spell, findings)
    try:
        spelt = list(with_merchants(workspace, day, spelt))
    except ThemecastError as error:
        findings.add([str(error)])
        faulty |= {c.name for c in spelt if f"Campaign {c.name!r}" in str(error)}
        sound = iter(with_merchants(workspace, day, [c for c in spelt if c.name not in faulty]))
        spelt = [c if c.name in faulty else next(sound) for c in spelt]
    if workspace.conf.holdings and any(campaign.product for campaign in spelt):
        held = _holdings(workspace).selectExpr("explode(products)").distinct().collect()
        products = {key(name): name for (name,) in held}
        for c in (c for c in spelt if c.product and key(c.product) not in products):
            hint = did_you_mean(str(c.product), products.values())
            words = f"names the product {c.product!r}, which nobody has held.{hint}"
            findings.add([f"Campaign {c.name!r} {words}"])
    return spelt, faulty


def _spelt(
    campaigns: Sequence[Campaign], spell: Callable[[Campaign], Campaign], findings: Findings
) -> tuple[list[Campaign], set[str]]:
    """The theme and the condition are spelt apart, so that a mistake in one hides none."""
    spelt, faulty = [], set()
    for campaign in campaigns:
        for name, other in (("theme", {"eligibility": ""}), ("eligibility", {"theme": None})):
            try:
                value = getattr(spell(campaign.model_copy(update=other)), name)
            except ThemecastError as error:
                findings.add([str(error)])
                faulty.add(campaign.name)
                value = campaign.theme if name == "theme" else ""
            campaign = campaign.model_copy(update={name: value})
        spelt.append(campaign)
    return spelt, faulty


def _count(
    workspace: Workspace,
    day: date,
    campaigns: Sequence[Campaign],
    faulty: set[str],
    has_lists: bool,
    findings: Findings,
) -> None:
    conf = workspace.conf
    view_with = view_on(workspace, day) if conf.transactions else None
    if view_with is None:
        campaigns = [c for c in campaigns if not (c.eligibility or c.audience_rules)]
    book, lists = Rulebook(conf, tuple(campaigns), day), AudienceLists(workspace, campaigns)
    targeted = {at: c for at, c in enumerate(campaigns) if c.is_targeted}
    audiences = Audiences(workspace, day, targeted, lists, theme_finder(conf, workspace), view_with)
    audiences.check()
    findings.add(audiences.faults)
    findings.warnings += audiences.warnings

    contacts = read_lists(workspace, book) if has_lists else None
    customers = _customers(workspace, campaigns, view_with and view_with(()))
    customers = with_unscored_ids(workspace, book, customers, contacts, lists)
    parts: list[DataFrame] = []
    if contacts:
        parts, notes, _ = contacts.matched(customers)
        findings.notes += [line for line in notes if line == _unmarked(line)]
        findings.warnings += [_unmarked(line) for line in notes if line != _unmarked(line)]
    counts = _with_audiences(audiences, customers, parts, book, findings)
    # A faulty campaign may have lost the very setting that narrows it.
    faulty = faulty | {campaigns[at].name for at in audiences.faulty}
    faulty |= {c.name for c in campaigns if isinstance(c, SalvagedCampaign)}
    kept = [at for at, campaign in enumerate(campaigns) if campaign.name not in faulty]
    counts = AudienceCounts(
        counts.customers, counts.shared[kept][:, kept], counts.contactable[kept]
    )
    findings.count([campaigns[at] for at in kept], counts, day, has_lists=has_lists)


def _with_audiences(
    audiences: Audiences,
    customers: DataFrame,
    parts: list[DataFrame],
    book: Rulebook,
    findings: Findings,
) -> AudienceCounts:
    """If a condition fails on some customer, that is a mistake, and the others are counted."""
    from pyspark.errors import PySparkException

    while True:
        pairs, known = audiences.open_pairs(customers), len(audiences.faults)
        meets = [pairs.on(book.as_of)] if audiences.campaigns.keys() - audiences.faulty else []
        try:
            counts = _counts(customers, parts + meets, book)
        except PySparkException:
            audiences.blame()
            if len(audiences.faults) == known:
                raise
            findings.add(audiences.faults[known:])
        else:
            findings.notes += pairs.notes
            findings.warnings += [row["alert"] for row in pairs.alerts]
            return counts


def _customers(
    workspace: Workspace, campaigns: Sequence[Campaign], view: DataFrame | None
) -> DataFrame:
    """Those who would be scored."""
    if view is not None and not (workspace.conf.holdings and any(c.product for c in campaigns)):
        return view.select("customer_id")
    holders = _holdings(workspace).select("customer_id")
    return (holders if view is None else holders.union(view.select("customer_id"))).distinct()


def _holdings(workspace: Workspace) -> DataFrame:
    return rows_of(workspace, parts_in_force(workspace))


def _counts(customers: DataFrame, parts: Sequence[DataFrame], book: Rulebook) -> AudienceCounts:
    from themecast.allocation.spark.gather import gather

    rows = gather(customers, parts, book)
    absent = {"meets": "array<smallint>", "suppressed": "array<string>"}
    lists = (n if n in rows.columns else f"cast(array() AS {t}) AS {n}" for n, t in absent.items())
    count = partial(count_audiences, campaigns=book.campaigns, channels=list(book.channels))
    found = map_partitions(rows.selectExpr("consent", *lists), count) or [count([])]
    return AudienceCounts._make(sum(part) for part in zip(*found, strict=True))


def _unmarked(note: str) -> str:
    return note.removeprefix("ALERT: ")
