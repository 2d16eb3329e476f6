"""What the report computes once and keeps. No row is about a single customer."""

from themecast.tables.schema import Column, Table

_BASIS = Column("basis", "string", "A digest of the inputs that gave the row")


def _hit_rate(k: int) -> tuple[Column, ...]:
    top = "the top theme" if k == 1 else f"the top {k} themes; empty if fewer were published"
    return (
        Column(f"top{k}", "double", f"The share of the next active day's purchases in {top}"),
        Column(f"top{k}_gain", "double", "The champion's lead over frequency; empty for frequency"),
        Column(f"top{k}_gain_low", "double", "The lower end of that lead's paired 95% interval"),
        Column(f"top{k}_gain_high", "double", "The upper end"),
    )


REALISED_ACCURACY = Table(
    "realised_accuracy",
    "Two rows per matured night: its published predictions, and the frequency baseline's.",
    (
        Column("as_of", "date", "The night whose predictions are judged"),
        Column("model", "string", "champion or frequency"),
        Column("model_version", "string", "The version that scored that night"),
        Column("judged_on", "date", "Only purchases known before this day were counted"),
        Column("customers", "bigint", "The sampled customers who had a history that night"),
        Column("cases", "bigint", "Those of them who bought something within a week"),
        *_hit_rate(1),
        *_hit_rate(3),
        Column("pairs", "array<bigint>", "Top themes, by tenths of `probability_in_window`"),
        Column("expected", "array<double>", "The sum of their probabilities, by tenth"),
        Column("observed", "array<bigint>", "Those bought within the window, by tenth"),
        _BASIS,
    ),
)

DRIFT = Table(
    "drift",
    "One row per day and distribution that is watched, on a sample of the customers.",
    (
        Column("as_of", "date", "The day"),
        Column("measure", "string", "themes, amounts, activity, top_themes or confidence"),
        Column("bins", "array<string>", "The name of each bin"),
        Column("current", "array<bigint>", "The last week's or that night's count in each"),
        Column("reference", "array<bigint>", "The earlier count in each; all 0 if there is none"),
        Column("psi", "double", "The population stability index; empty with nothing to compare"),
        Column("noise", "double", "The index that chance exceeds once in a thousand times"),
        _BASIS,
    ),
)

REPORT_LABS = Table(
    "report_labs",
    "One row per result that the report's labs show. All are on invented customers.",
    (
        Column("lab", "string", "attention or bandits"),
        _BASIS,
        Column("results", "string", "JSON"),
    ),
)
