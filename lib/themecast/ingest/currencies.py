"""ISO 4217's numeric codes and minor units."""

import re

_NUMBERED = """
AED784 ARS032 AUD036 BDT050 BGN975 BHD048 BRL986 CAD124 CHF756 CLP152 CNY156 COP170 CZK203 DKK208
EGP818 EUR978 GBP826 GHS936 HKD344 HUF348 IDR360 ILS376 INR356 ISK352 JOD400 JPY392 KES404 KRW410
KWD414 KZT398 LKR144 MAD504 MXN484 MYR458 NGN566 NOK578 NZD554 OMR512 PEN604 PHP608 PKR586 PLN985
QAR634 RON946 RSD941 RUB643 SAR682 SEK752 SGD702 THB764 TND788 TRY949 TWD901 UAH980 USD840 VND704
ZAR710
"""
BY_NUMBER = {pair[3:]: pair[:3] for pair in _NUMBERED.split()}
"""The currencies that cards are most used in."""
_DECIMALS = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
}
_MINOR = "cents?|centimes|centavos|pence|pennies|paise|minor(units?)?|subunits?|micros"


def lettered(code: str) -> str:
    """EUR for 978. Any other code stays as it is."""
    return BY_NUMBER.get(code.removesuffix(".0").zfill(3), code)


def minor_decimals(code: str | None) -> int:
    """The decimal places of a currency's minor unit; 2 where none is named."""
    letters = lettered(code or "")
    return next((places for places, codes in _DECIMALS.items() if letters in codes.split()), 2)


def names_minor_units(column: str) -> bool:
    """Whether a heading says so, as `Amount Cents` does and `Cost Center Amount` does not."""
    words = re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
    return any(re.fullmatch(f"((.*amount|.*amt|value)(in)?)?({_MINOR})", word) for word in words)
