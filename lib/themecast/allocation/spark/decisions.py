"""Reads what `decisions` holds of a campaign, whether the day has arrays or `open_campaigns`."""

from pyspark.sql import Column
from pyspark.sql import functions as F

_ARRAYS = {
    "score": "scores",
    "uplift": "uplifts",
    "reason": "reasons",
    "expected_value": "expected_values",
}


def of_campaign(field: str, position: Column | int) -> Column:
    """One field of the campaign at this position. Null where `open_campaigns` leaves it out."""
    position = F.lit(position).cast("int")
    in_map = F.try_element_at("open_campaigns", position)[field]
    return F.coalesce(F.get(_ARRAYS[field], position), in_map)


def open_campaigns() -> Column:
    """That column, made from the arrays on the days that have those."""

    def entry(_: Column, position: Column) -> Column:
        fields = (F.get(array, position).alias(field) for field, array in _ARRAYS.items())
        return F.struct(position, F.struct(*fields))

    return F.coalesce("open_campaigns", F.map_from_entries(F.transform("reasons", entry)))
