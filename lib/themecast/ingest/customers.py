"""The columns of a customers source."""

from themecast.ingest.fields import Field

KEY_FIELDS = (Field("customer_id", "id", required=True), Field("known_at", "time"))
