"""The `themecast` command. It parses arguments and prints, nothing else."""

import json
from collections.abc import Callable, Sequence
from functools import partial, wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer
from typer import Argument, Option

import themecast
from themecast.errors import ThemecastError
from themecast.logs import LogFormat
from themecast.running import run_command

app = typer.Typer(
    help="Nightly features, next-spend predictions and messages from card transactions.",
    epilog="Exit codes: 0 success, 1 a crash, 2 bad input or settings, 75 try again later.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Conf = Annotated[str, Option(metavar="FILE", help="The settings.")]
AsOf = Annotated[str | None, Option(metavar="DAY", help="As 2025-03-31. The default is today.")]
Customer = Annotated[str, Option(help="The customer's id.")]
Customers = Annotated[list[str], Option(help="The customer's id. May be repeated.")]
Out = Annotated[str | None, Option(metavar="FILE", help="CSV if it ends in .csv, or else Parquet.")]
Html = Annotated[str | None, Option(metavar="FILE", help="The HTML file to write.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Replace = Annotated[bool, Option("--replace", help="Decide again a day that is published.")]
Unsent = Annotated[bool, Option("--unsent", help="With --replace: no sender has read the day.")]
Stale = Annotated[bool, Option("--allow-stale", help="Run on a silent feed.")]
Shorter = Annotated[
    bool, Option("--allow-shorter-lists", help="Accept a contact list that has lost many rows.")
]
Verbose = Annotated[bool, Option("--verbose", help="Show Spark's log, and tracebacks.")]
Logs = Annotated[
    LogFormat, Option(envvar="THEMECAST_LOG_FORMAT", help="As JSON, one object per line.")
]


def command(run: Callable[..., object]) -> Callable[..., None]:
    """Register a command that prints its result and takes --verbose and --log-format."""
    name = run.__name__.replace("_", "-")

    @wraps(run)
    def printing(verbose: bool, log_format: LogFormat, **arguments: Any) -> None:
        if code := run_command(name, partial(run, **arguments), log_format, verbose):
            raise typer.Exit(int(code))

    own, named = signature(run), Parameter.KEYWORD_ONLY
    shared = [
        Parameter("verbose", named, default=False, annotation=Verbose),
        Parameter("log_format", named, default=LogFormat.TEXT, annotation=Logs),
    ]
    printing.__annotations__ = run.__annotations__ | {each.name: each.annotation for each in shared}
    vars(printing)["__signature__"] = own.replace(parameters=[*own.parameters.values(), *shared])
    return app.command(short_help=run.__doc__)(printing)  # left out, the list cuts it short


@command
def demo(workspace: Annotated[str, Option(metavar="DIR")] = "demo") -> object:
    """Simulate a bank and run its first nights."""
    return themecast.Themecast.demo(workspace)


@command
def simulate(
    workspace: Annotated[str, Option(metavar="DIR")] = "simulation",
    days: int = 30,
    customers: int = 10_000,
    seed: int = 0,
    policy: Annotated[
        list[str] | None, Option(metavar="FILE", help="Settings to compare. May be repeated.")
    ] = None,
    world: Annotated[str, Option(help="usual, indifferent, habit, channels or rewards.")] = "usual",
    histories: Annotated[
        str | None, Option(metavar="FILE", help="Real purchases, for the habit world.")
    ] = None,
) -> object:
    """Run real nights against simulated customers, and compare what policies truly earn."""
    return themecast.Themecast.simulate(
        workspace, days, customers, seed, policy or (), world=world, histories=histories
    )


@command
def init(
    directory: Annotated[str, Argument(metavar="DIR")],
    sample: Annotated[str, Option("--from", metavar="FILE", help="An export of transactions.")],
    date_format: Annotated[str | None, Option(help="Where day and month are ambiguous.")] = None,
    encoding: Annotated[str | None, Option(help="Where the file is not UTF-8.")] = None,
) -> object:
    """Propose commented settings for your own export."""
    return themecast.Themecast.init(directory, sample, date_format, encoding)


@command
def nightly(
    conf: Conf,
    as_of: AsOf = None,
    replace: Replace = False,
    unsent: Unsent = False,
    allow_stale: Stale = False,
    allow_shorter_lists: Shorter = False,
    first: Annotated[
        str | None, Option("--from", metavar="DAY", help="Backfill features and predictions.")
    ] = None,
    last: Annotated[
        str | None, Option("--to", metavar="DAY", help="The backfill's last day.")
    ] = None,
) -> object:
    """Ingest, build features, train when due, score, learn and decide."""
    if first is not None or last is not None:
        if not (first and last) or as_of or replace or unsent:
            raise ThemecastError("Give --from and --to together, without --as-of or --replace.")
        return themecast.Themecast(conf).backfill(first, last, allow_stale=allow_stale)
    return themecast.Themecast(conf).nightly(
        as_of,
        replace=replace,
        unsent=unsent,
        allow_stale=allow_stale,
        allow_shorter_lists=allow_shorter_lists,
    )


@command
def check(
    conf: Conf,
    as_of: Annotated[
        str | None, Option(metavar="DAY", help="The default is the latest day with data.")
    ] = None,
) -> object:
    """List every mistake, and each campaign's audience. Nothing is written."""
    return themecast.Themecast.check_file(conf, as_of)


@command
def plan(
    conf: Conf,
    as_of: AsOf = None,
    days: Annotated[int, Option(help="How many days to forecast, from --as-of on.")] = 30,
    budget: Annotated[
        float | None, Option(help="A total for cost and rewards in those days, to split best.")
    ] = None,
    out: Html = None,
    as_json: Json = False,
) -> object:
    """Forecast each campaign's messages, cost and value. It writes one page, and sends nothing."""
    result = themecast.Themecast(conf).plan(as_of, days=days, budget=budget, out=out)
    return json.dumps(result.details) if as_json else result


@command
def ingest(
    conf: Conf,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE]...", help="With --reload: only these files.")
    ] = None,
    undo: Annotated[
        list[str] | None, Option(metavar="FILE", help="Take a loaded file back. May be repeated.")
    ] = None,
    reload: Annotated[
        bool, Option("--reload", help="Read the files again under today's settings.")
    ] = False,
) -> object:
    """Load new and changed files."""
    if files and not reload:
        raise ThemecastError(
            "Files are named only after --reload or --undo. New ones go at `transactions.path`."
        )
    return themecast.Themecast(conf).ingest(undo=undo or (), reload=files or reload)


@command
def features(
    conf: Conf,
    as_of: AsOf = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Start from the whole history.")] = False,
    spine: Annotated[str | None, Option(metavar="FILE", help="Rows of customer_id, as_of.")] = None,
    out: Out = None,
    wide: Annotated[bool, Option("--wide", help="One row per spine row, not per theme.")] = False,
) -> object:
    """Build a day's features, or with --spine those of any customers and days."""
    return themecast.Themecast(conf).features(
        as_of, rebuild=rebuild, spine=spine, out=out, wide=wide
    )


@command
def train(
    conf: Conf,
    as_of: AsOf = None,
    model: Annotated[str | None, Option(help="Train this challenger alone.")] = None,
) -> object:
    """Train challengers, and promote one that passes the gate."""
    return themecast.Themecast(conf).train(as_of, model=model)


@command
def rollback(
    conf: Conf,
    products: Annotated[bool, Option("--products", help="The next-product model.")] = False,
) -> object:
    """Make the previous champion the champion again."""
    return themecast.Themecast(conf).rollback(products=products)


@command
def backtest(
    conf: Conf,
    cutoffs: Annotated[str, Option(metavar="D1,D2,…", help="The days on which to predict.")],
    model: Annotated[
        str, Option(help="transformer, xgboost, frequency, or one of `models.own`.")
    ] = "transformer",
    out: Out = None,
) -> object:
    """Fit before the first cutoff, then predict and judge at each."""
    return themecast.Themecast(conf).backtest(cutoffs, model, out)


@command
def score(
    conf: Conf,
    as_of: AsOf = None,
    afresh: Annotated[bool, Option("--afresh", help="Reuse nothing from earlier runs.")] = False,
) -> object:
    """Predict each customer's next themes."""
    return themecast.Themecast(conf).score(as_of, afresh=afresh)


@command
def learn(conf: Conf, as_of: AsOf = None) -> object:
    """Credit outcomes to messages, and learn what a message adds."""
    return themecast.Themecast(conf).learn(as_of)


@command
def decide(
    conf: Conf,
    as_of: AsOf = None,
    replace: Replace = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would change.")] = False,
    unsent: Unsent = False,
    allow_stale: Stale = False,
    allow_shorter_lists: Shorter = False,
) -> object:
    """Choose and publish the day's messages."""
    return themecast.Themecast(conf).decide(
        as_of,
        replace=replace,
        dry_run=dry_run,
        unsent=unsent,
        allow_stale=allow_stale,
        allow_shorter_lists=allow_shorter_lists,
    )


@command
def deliver(
    conf: Conf,
    as_of: AsOf = None,
    out: Annotated[str | None, Option(metavar="DIR", help="A folder or URI for the files.")] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Only what is due by then, as 14:00.")
    ] = None,
    allow_shorter_lists: Shorter = False,
) -> object:
    """Hand the day's messages to the sender, each of them once."""
    return themecast.Themecast(conf).deliver(
        as_of, out=out, until=until, allow_shorter_lists=allow_shorter_lists
    )


@command
def explain(conf: Conf, customer: Customer, as_of: AsOf = None) -> object:
    """Say why a customer got, or did not get, each message."""
    return themecast.Themecast(conf).explain(customer, as_of)


@command
def report(
    conf: Conf,
    as_of: AsOf = None,
    out: Html = None,
    customer: Annotated[
        str | None, Option(help="Show this real customer's purchases in the attention lab.")
    ] = None,
) -> object:
    """Write a night's report, as one HTML page."""
    return themecast.Themecast(conf).report(as_of, out=out, customer=customer)


@command
def uplift(conf: Conf, as_of: AsOf = None) -> object:
    """Measure what the messages earned against the holdouts, and refit the uplift models."""
    return themecast.Themecast(conf).uplift(as_of)


@command
def evaluate_policy(
    log: Annotated[
        str | None, Option(metavar="FILE", help="Rows of reward, propensity, target_probability.")
    ] = None,
    conf: Annotated[str | None, Option(metavar="FILE", help="The current settings.")] = None,
    candidate: Annotated[str | None, Option(metavar="FILE", help="Settings to judge.")] = None,
    as_of: AsOf = None,
    days: Annotated[int, Option(help="How many days of decisions to replay.")] = 14,
    clip: Annotated[float | None, Option(help="The largest weight in clipped IPS.")] = None,
    encoding: Annotated[str, Option(help="Of the log.")] = "utf-8",
    decimal: Annotated[str | None, Option(help="Where the log's decimal mark is unclear.")] = None,
    as_json: Json = False,
) -> object:
    """Estimate what another policy would have earned: from any log, or from our decisions."""
    if log and not (conf or candidate):
        source = {"path": log, "encoding": encoding, "decimal": decimal}
        result = themecast.Themecast.evaluate_log(source, clip)
    elif conf and candidate and not log:
        result = themecast.Themecast(conf).evaluate_policy(candidate, as_of, days=days, clip=clip)
    else:
        raise ThemecastError("Give either --log FILE, or --conf FILE and --candidate FILE.")
    return json.dumps(result.details) if as_json else result


@command
def why(
    conf: Conf,
    customer: Customer,
    as_of: AsOf = None,
    theme: Annotated[str | None, Option(help="The default is the likeliest.")] = None,
) -> object:
    """Show which past transactions moved a customer's prediction."""
    return themecast.Themecast(conf).why(customer, as_of, theme)


@command
def embeddings(conf: Conf, as_of: AsOf = None) -> object:
    """Write customer and theme embeddings as tables."""
    return themecast.Themecast(conf).embeddings(as_of)


@command
def products(conf: Conf, as_of: AsOf = None) -> object:
    """Recommend each customer's next banking product, from monthly holdings."""
    return themecast.Themecast(conf).products(as_of)


@command
def similar(
    conf: Conf,
    customer: Customer,
    as_of: AsOf = None,
    top: Annotated[int, Option(help="How many customers to list.")] = 10,
) -> object:
    """List the customers who are most like one, as the product network sees them."""
    return themecast.Themecast(conf).similar(customer, as_of, top=top)


@command
def merchants(
    conf: Conf,
    as_of: AsOf = None,
    top: Annotated[int, Option(min=1, help="Merchants per customer.")] = 10,
    new_only: Annotated[bool, Option("--new-only", help="Only those not yet visited.")] = False,
) -> object:
    """Recommend merchants from a large catalogue."""
    return themecast.Themecast(conf).merchants(as_of, top=top, new_only=new_only)


@command
def forget(conf: Conf, customer: Customers) -> object:
    """Erase customers from the workspace for good, and keep them from being loaded again."""
    return themecast.Themecast(conf).forget(customer)


@command
def lift(conf: Conf, customer: Customers) -> object:
    """Let customers who unsubscribed or complained get messages again."""
    return themecast.Themecast(conf).lift(customer)


@command
def maintain(conf: Conf) -> object:
    """Remove old days, merge small files and drop old versions."""
    return themecast.Themecast(conf).maintain()


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns on success rather than exit, which a Databricks task would take for a failure."""
    try:
        app(arguments, prog_name="themecast")
    except SystemExit as stop:
        if stop.code:
            raise
