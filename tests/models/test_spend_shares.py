from decimal import Decimal
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field, ValidationError

from themecast.allocation.rules.payments import PaymentTerms
from themecast.config.base import Section
from themecast.config.spend_shares import SpendShare, or_share


class Priced(Section):
    value: or_share(Annotated[Decimal, Field(ge=0)]) | None = None


@pytest.mark.parametrize(
    "text", ["2.5% up to 15", "2,5 % of spend, max. €15", "2.50% (capped at $15.00)"]
)
def test_a_share_is_read_as_people_write_it(text):
    assert Priced(value=text).value == SpendShare(Decimal("0.025"), Decimal(15))


@pytest.mark.parametrize("text", ["2% up to 1,000", "%", "0%", "101%", "-2%", "2% up to 0", -1])
def test_a_doubtful_share_is_refused(text):
    with pytest.raises(ValidationError):
        Priced(value=text)


@pytest.mark.parametrize("given", ["10% up to 100", "0.5%", "12.5", None])
def test_what_is_stored_can_be_read_again(given):
    stored = Priced(value=given).model_dump(mode="json")

    assert stored == {"value": given}
    assert PaymentTerms.of(stored["value"]) == PaymentTerms.of(Priced(**stored).value)


@pytest.mark.parametrize("payment", ["5% up to 4", "5%", "3", None])
def test_the_expected_payment_is_the_mean_of_what_is_paid(payment):
    terms, spends = PaymentTerms.of(payment), np.random.default_rng(0).exponential(60, 200_000)

    assert terms.expected(60) == pytest.approx(terms.paid(spends).mean(), rel=0.01)
    assert terms.expected(0) == terms.paid(0)
