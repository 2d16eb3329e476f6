"""The Python interface: one method per command. Steps are imported when first used."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from themecast.config.settings import Settings, load_settings
from themecast.errors import ThemecastError, did_you_mean, failures_named

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from themecast.steps.base import StepResult

Conf = str | Path | dict[str, Any] | Settings
Day = date | str | None
"""A date, its ISO spelling, or None for today in the configured time zone."""


class Themecast:
    """A workspace and its settings. A method's result prints as the command's summary.

    Args:
        conf: The path of a settings file, or a dictionary of the same shape.
        spark: A session with Delta. Left out, the running one is used, or a local one starts.
    """

    def __init__(self, conf: Conf, spark: SparkSession | None = None) -> None:
        self.conf, self._spark = load_settings(conf), spark
        from themecast.workspace import Workspace

        self._workspace = Workspace(self.conf, spark)

    @staticmethod
    def init(
        directory: str | Path,
        sample: str | Path,
        date_format: str | None = None,
        encoding: str | None = None,
    ) -> StepResult:
        """Propose commented settings for an export."""
        from themecast.steps.sources.init import init

        return init(directory, sample, date_format, encoding)

    @staticmethod
    def demo(workspace: str | Path = "demo") -> StepResult:
        """Simulate a bank in a folder, and run its first nights."""
        from themecast.steps.demo import demo

        return demo(Path(workspace))

    @staticmethod
    def simulate(
        workspace: str | Path = "simulation",
        days: int = 30,
        customers: int = 10_000,
        seed: int = 0,
        policies: Sequence[str | Path] = (),
        *,
        world: str = "usual",
        histories: str | Path | None = None,
    ) -> StepResult:
        """Run real nights against simulated customers, and compare what policies truly earn."""
        from themecast.steps.simulate import simulate

        files, real = [Path(p) for p in policies], Path(histories) if histories else None
        return simulate(Path(workspace), days, customers, seed, files, world=world, histories=real)

    @failures_named()
    def nightly(
        self,
        as_of: Day = None,
        *,
        replace: bool = False,
        unsent: bool = False,
        allow_stale: bool = False,
        allow_shorter_lists: bool = False,
    ) -> StepResult:
        """Ingest, build features, train when due, score, learn and decide."""
        from themecast.steps.nightly import nightly

        return nightly(
            self._workspace,
            self._day(as_of),
            replace=replace,
            unsent=unsent,
            allow_stale=allow_stale,
            allow_shorter_lists=allow_shorter_lists,
        )

    @failures_named()
    def backfill(self, first: Day, last: Day, *, allow_stale: bool = False) -> StepResult:
        """Write features and predictions, never messages, for each day from `first` to `last`."""
        from themecast.steps.backfill import backfill

        return backfill(self._workspace, self._day(first), self._day(last), allow_stale=allow_stale)

    def check(self, as_of: Day = None) -> StepResult:
        """Each campaign's audience and overlaps. One error lists every mistake."""
        return self.check_file(self.conf, as_of, self._spark)

    @staticmethod
    def check_file(conf: Conf, as_of: Day = None, spark: SparkSession | None = None) -> StepResult:
        """As `check`, also for settings that do not load. Nothing is written."""
        from themecast.steps.checks.check import check

        return check(conf, None if as_of is None else _parsed_day(as_of), spark)

    def plan(
        self,
        as_of: Day = None,
        *,
        days: int = 30,
        budget: float | None = None,
        out: str | Path | None = None,
    ) -> StepResult:
        """Forecast the days from `as_of` on, and write a page. `to_pandas` gives its tables."""
        from themecast.steps.planning.plan import plan

        return plan(self._workspace, self._day(as_of), days=days, budget=budget, out=out)

    def ingest(
        self,
        *,
        undo: str | Path | Sequence[str | Path] = (),
        reload: bool | str | Path | Sequence[str | Path] = False,
    ) -> StepResult:
        """Load new and changed files; or take files back, or read them again (all, if True)."""
        from themecast.steps.sources.ingest import ingest

        return ingest(self._workspace, undo=undo, reload=reload)

    def features(
        self,
        as_of: Day = None,
        *,
        rebuild: bool = False,
        spine: DataFrame | str | Path | None = None,
        out: str | Path | None = None,
        wide: bool = False,
    ) -> StepResult | DataFrame:
        """Build a day's features, or serve them for a spine: a DataFrame, or a file and `out`."""
        from themecast.steps.features.features import features
        from themecast.steps.features.spine import spine_features, spine_to_file

        if isinstance(spine, str | Path) != (out is not None):
            raise ThemecastError("A spine file and --out go together. Give both.")
        if spine is None:
            return features(self._workspace, self._day(as_of), rebuild=rebuild)
        if isinstance(spine, str | Path):
            return spine_to_file(self._workspace, spine, str(out), wide=wide)
        return spine_features(self._workspace, spine, wide=wide)

    def train(self, as_of: Day = None, *, model: str | None = None) -> StepResult:
        """Train challengers, and promote one that passes the gate."""
        from themecast.steps.models.train import train

        return train(self._workspace, self._day(as_of), model=model)

    def rollback(self, *, products: bool = False) -> StepResult:
        """Make the previous champion the champion again."""
        from themecast.steps.upkeep.rollback import rollback

        return rollback(self._workspace, products=products)

    def backtest(
        self,
        cutoffs: Sequence[Day] | str,
        model: str = "transformer",
        out: str | Path | None = None,
    ) -> StepResult:
        """Fit before the first cutoff, then predict and judge at each."""
        from themecast.steps.models.backtest import backtest

        days = filter(str.strip, cutoffs.split(",")) if isinstance(cutoffs, str) else cutoffs
        return backtest(self._workspace, [self._day(day) for day in days], model, out)

    def score(self, as_of: Day = None, *, afresh: bool = False) -> StepResult:
        """Predict each customer's next themes."""
        from themecast.steps.models.score import score

        return score(self._workspace, self._day(as_of), afresh=afresh)

    def learn(self, as_of: Day = None) -> StepResult:
        """Credit outcomes to messages, and learn what a message adds."""
        from themecast.steps.learning.learn import learn

        return learn(self._workspace, self._day(as_of))

    def decide(
        self,
        as_of: Day = None,
        *,
        replace: bool = False,
        dry_run: bool = False,
        unsent: bool = False,
        allow_stale: bool = False,
        allow_shorter_lists: bool = False,
    ) -> StepResult:
        """Choose and publish the day's messages."""
        from themecast.steps.decisions.decide import decide

        return decide(
            self._workspace,
            self._day(as_of),
            replace=replace,
            dry_run=dry_run,
            unsent=unsent,
            allow_stale=allow_stale,
            allow_shorter_lists=allow_shorter_lists,
        )

    def deliver(
        self,
        as_of: Day = None,
        *,
        out: str | Path | None = None,
        until: str | time | datetime | None = None,
        allow_shorter_lists: bool = False,
    ) -> StepResult:
        """Hand the day's messages to the sender, each of them once."""
        from themecast.steps.delivery.deliver import deliver

        return deliver(
            self._workspace,
            self._day(as_of),
            out=out,
            until=until,
            allow_shorter_lists=allow_shorter_lists,
        )

    def explain(self, customer: str, as_of: Day = None) -> StepResult:
        """Why a customer got, or did not get, each campaign's message."""
        from themecast.steps.decisions.explain import explain

        return explain(self._workspace, self._day(as_of), str(customer))

    def report(
        self, as_of: Day = None, *, out: str | Path | None = None, customer: str | None = None
    ) -> StepResult:
        """Write a night's HTML page, at `details["path"]`. It shows no customer unless asked."""
        from themecast.steps.reports.report import report

        who = None if customer is None else str(customer)
        return report(self._workspace, self._day(as_of), out=out, customer=who)

    def uplift(self, as_of: Day = None) -> StepResult:
        """Measure what the messages earned against the holdouts, and refit the uplift models."""
        from themecast.steps.learning.uplift import uplift

        return uplift(self._workspace, self._day(as_of))

    def evaluate_policy(
        self,
        candidate: str | Path | dict[str, Any] | Settings,
        as_of: Day = None,
        *,
        days: int = 14,
        clip: float | None = None,
    ) -> StepResult:
        """Judge other settings by our own decisions. The figures are in the result's `details`."""
        from themecast.steps.decisions.evaluate_policy import evaluate_policy

        other = load_settings(candidate)
        return evaluate_policy(self._workspace, self._day(as_of), other, days=days, clip=clip)

    @staticmethod
    def evaluate_log(
        log: str | Path | dict[str, Any],
        clip: float | None = None,
        spark: SparkSession | None = None,
    ) -> StepResult:
        """Judge a target policy by any log: a path, or a source such as `{"table": NAME}`."""
        from themecast.steps.decisions.evaluate_policy_log import evaluate_log

        return evaluate_log(log, clip, spark)

    def why(self, customer: str, as_of: Day = None, theme: str | None = None) -> StepResult:
        """Which past transactions moved a customer's prediction."""
        from themecast.steps.models.why import why

        return why(self._workspace, self._day(as_of), str(customer), theme)

    def embeddings(self, as_of: Day = None) -> StepResult:
        """Write customer and theme embeddings as tables."""
        from themecast.steps.models.embeddings import embeddings

        return embeddings(self._workspace, self._day(as_of))

    @failures_named()
    def products(self, as_of: Day = None) -> StepResult:
        """Recommend each customer's next banking product, from monthly holdings."""
        from themecast.steps.products.products import products

        return products(self._workspace, self._day(as_of))

    def similar(self, customer: str, as_of: Day = None, *, top: int = 10) -> StepResult:
        """The customers who are most like one, as the product network sees them."""
        from themecast.steps.products.products import similar

        return similar(self._workspace, self._day(as_of), str(customer), top)

    def merchants(self, as_of: Day = None, *, top: int = 10, new_only: bool = False) -> StepResult:
        """Recommend merchants from a large catalogue."""
        from themecast.steps.models.merchants import merchants

        return merchants(self._workspace, self._day(as_of), top=top, new_only=new_only)

    def forget(self, customer: str | Iterable[str]) -> StepResult:
        """Erase one customer or several for good, and keep them from being loaded again."""
        from themecast.steps.upkeep.forget import forget

        return forget(self._workspace, _listed(customer))

    def lift(self, customer: str | Iterable[str]) -> StepResult:
        """Let one customer or several who unsubscribed or complained get messages again."""
        from themecast.steps.contacts.unsubscribes import lift

        return lift(self._workspace, _listed(customer))

    def maintain(self) -> StepResult:
        """Remove old days, merge small files and drop old versions."""
        from themecast.steps.upkeep.maintain import maintain

        return maintain(self._workspace)

    @failures_named()
    def table(self, name: str, as_of: Day = None) -> DataFrame:
        """A table such as `messages`: whole, or one day of it. `.toPandas()` collects it."""
        from themecast.tables.all import TABLES

        if name not in TABLES:
            raise ThemecastError(f"There is no table {name!r}.{did_you_mean(name, TABLES)}")
        if as_of is None:
            return self._workspace.read(TABLES[name])
        if "as_of" not in TABLES[name].arrow_schema.names:
            raise ThemecastError(f"The table {name} has no `as_of` column. Leave the day out.")
        return self._workspace.read_day(TABLES[name], self._day(as_of))

    def _day(self, day: Day) -> date:
        if day is None:
            from themecast.steps.nights import today

            return today(self._workspace)
        return _parsed_day(day)


def _parsed_day(day: date | str) -> date:
    try:
        found = date.fromisoformat(str(day).strip().removesuffix(" 00:00:00"))
    except ValueError:
        raise ThemecastError(f"{str(day)!r} is no day. Write one as 2025-03-31.") from None
    if not 1971 <= found.year <= 2105:
        raise ThemecastError(f"{found} is out of range. Give a day from 1971 to 2105.")
    return found


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
