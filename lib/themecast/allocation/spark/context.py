"""What the response model reads of customers: their attributes, and `bandits.context`."""

from collections.abc import Sequence

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, NumericType

from themecast.allocation.rules.themes import themes_in
from themecast.errors import ThemecastError, did_you_mean
from themecast.quoting import quoted


def context_themes(expressions: Sequence[str], known: Sequence[str]) -> set[str]:
    """The themes by which the expressions look features up."""
    themes = {theme for expression in expressions for theme in themes_in(expression)}
    for theme in sorted(themes - set(known)):
        raise ThemecastError(
            f"`bandits.context` names the theme {theme!r}, in which nobody has spent."
            + did_you_mean(theme, known)
        )
    return themes


def context(
    customers: DataFrame, expressions: Sequence[str], numbers: Sequence[str], texts: Sequence[str]
) -> DataFrame:
    """A row per customer, with the `context` and `attributes` of `FACTS`."""
    values = [_number(customers, expression) for expression in expressions]
    values += [F.col(quoted(name)).cast("float") for name in numbers]
    pairs = [part for name in texts for part in (F.lit(name), F.col(quoted(name)))]
    columns = {"context": F.array(*values)} if values else {}
    columns |= {"attributes": F.create_map(*pairs)} if pairs else {}
    return customers.select("customer_id", *(c.alias(name) for name, c in columns.items()))


def blame_context(customers: DataFrame, expressions: Sequence[str]) -> None:
    """After a failed job: raise if the cause is an expression that fails on some customer."""
    for expression in expressions:
        try:
            customers.agg(F.max(F.expr(expression))).collect()
        except PySparkException as error:
            raise ThemecastError(
                f"`bandits.context`: `{expression}` fails for some customers "
                f"({error.getCondition()}). Use try_cast or try_divide where a value may not suit."
            ) from None


def _number(customers: DataFrame, expression: str) -> Column:
    try:
        kind = customers.select(F.expr(expression)).schema[0].dataType
    except AnalysisException as error:
        raise ThemecastError(
            f"`bandits.context`: `{expression}` is not SQL that can run ({error.getCondition()})."
            f"{did_you_mean(expression, customers.columns)} There are "
            f"{', '.join(customers.columns)}."
        ) from None
    if not isinstance(kind, NumericType | BooleanType):
        raise ThemecastError(
            f"`bandits.context`: `{expression}` is not a number. Compare text with a value, as in "
            "`segment = 'student'`, and give a per-theme feature its theme: `count_30d['Hotels']`."
        )
    return F.expr(expression).cast("float")
