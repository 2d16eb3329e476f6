"""Recognises customers' attributes that are protected, such as religion, ethnicity and health.

The words are model-labelled: a language model chose them, and no person has checked them.
"""

import re
from collections.abc import Collection

from themecast.ingest.text import key

_STEMS = re.compile(
    "religio|konfession|church|kirche|worship"
    "|ethnic|ethnie|etnia|racial|hispanic|latino|indigenous|aborigin|minority|ancestry|skincolo"
    "|nationalit|nacionalidad|nationalorigin|citizenship|staatsangeh|immigra|refugee|asylum"
    "|countryofbirth|birthcountry|countryoforigin"
    "|health|medical|medication|diagnos|disabilit|handicap|impair|illness|disease|chronic|diabet"
    "|pregnan|maternity|smoker|smoking|addict|bloodtype|bloodgroup|genetic|biometric|wheelchair"
    "|gesundheit|behinder|schwanger|krankheit"
    "|sexualorient|sexuality|sexlife|lgbt|transgender|genderidentity"
    "|politic|politisch|partyaffil|partymember|tradeunion|unionmember|gewerkschaft"
    "|criminal|conviction|vorstraf"
)
_WORDS = re.compile(
    "(?:^|_)(?:is|has|customer|cust)?"
    "(?:race|raza|rasse|caste|tribe|faith|creed|belief|denomination|muslim|jewish|christian"
    "|catholic|hindu|hiv|bmi|cancer|mental|blind|deaf|allerg[a-z]+|salud|sant[eé]|gay|voter|voting)"
    "(?:s|code|cd|flag|group|type)?(?:_|$|[0-9])|^(?:is_?)?disabled(?:_flag)?$|^orientation$"
)
_HARMLESS = re.compile("(?:account|financial|credit|relationship|portfolio)_?health")
_VALUES = re.compile(
    "(?:roman)?catholic|protestant|christian(?:ity)?|muslim|islam|jewish|judaism|hindu(?:ism)?"
    "|sikh(?:ism)?|buddhis[tm]|atheist|agnostic|anglican|mormon|katholisch|evangelisch"
    "|caucasian|asian.*|.*hispanic.*|latin[oax]|.*africanamerican|black(?:african|british)"
    "|white(?:british|irish)|nativeamerican|americanindian.*|pacificislander|mixedrace"
    "|diabet.*|asthma|cancer.+|hiv.*|depression|hypertension|pregnant|(?:non)?smoker"
    "|heterosexual|homosexual|bisexual|gay|lesbian|democrat|republican"
)


def is_protected_name(attribute: str) -> bool:
    """For a name in lower case, with _ between its words."""
    name = _HARMLESS.sub("", attribute)
    return bool(_STEMS.search(name.replace("_", "")) or _WORDS.search(name))


def are_protected_values(values: Collection[str]) -> bool:
    """Whether a column's distinct values name religions, ethnic groups, illnesses or the like."""
    named = sum(bool(_VALUES.fullmatch(key(value))) for value in values)
    return named > 0 and named >= len(values) / 4
