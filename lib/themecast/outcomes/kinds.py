"""What a sender's word for an outcome means."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from themecast.config.outcomes import Outcomes
from themecast.ingest.files import bare
from themecast.ingest.text import key

CREDITED = ("delivery", "click", "conversion", "bounce")
STOPS = ("unsubscribe", "complaint")
LIFT, IGNORE, UNKNOWN = "lift", "ignore", "unknown"
BLANK = "(blank)"

_WORDS = {
    "delivery": "delivery deliveries delivered received",
    "click": "click clicks clicked clickthrough linkclick linkclicked shortlinkclick",
    "conversion": "conversion conversions converted redemption redeemed",
    "bounce": (
        "bounce bounces bounced hardbounce hardbounced softbounce softbounced blockbounce "
        "technicalbounce otherbounce blocked dropped failed failure deliveryfailure undelivered "
        "undeliverable notdelivered reject rejected rejection notsent abort aborted sendskip "
        "renderingfailure invalid permanentfail permanentbounce transientbounce outofband "
        "policyrejection"
    ),
    "unsubscribe": (
        "unsubscribe unsubscribes unsubscribed unsubscription unsub unsubs optout optouts optedout "
        "stop groupunsubscribe globalunsubscribe listunsubscribe unsubscribedfrommarketing "
        "unsubscribedfromlist unsubscribeall linkunsubscribe oneclickunsubscribe stopall"
    ),
    "complaint": (
        "complaint complaints complained spam spamreport spamreported spamcomplaint markasspam "
        "markedasspam reportedspam abuse"
    ),
    LIFT: "lift",
    # A sender's word for subscribing again lifts nothing until the user says so.
    IGNORE: (
        "ignore send sends sent sending carriersend processed accepted queued scheduled request "
        "open opens opened read view viewed impression deferred deferral delayed deliverydelay "
        "retry subscribe subscribed resubscribe resubscribed groupresubscribe delay "
        "temporaryfail injection initialopen uniqueopened"
    ),
}
_USUAL = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_CHANNEL = re.compile("email|sms|pushnotification|push|whatsapp|message")


@dataclass(frozen=True)
class Kinds:
    own: Mapping[str, str]
    """The settings' words, by their `key`."""
    by_file: Mapping[str, str]

    @classmethod
    def of(cls, conf: Outcomes) -> Self:
        return cls({key(word): kind for word, kind in conf.kinds.items()}, conf.kind_by_file)

    def meaning(self, word: str) -> str:
        """One of our kinds, or `UNKNOWN`. No setting makes an unsubscribe anything else."""
        # As in users.messages.email.Bounce, Clicked Email or complaint.received.
        parts = [_USUAL.get(_CHANNEL.sub("", key(p)), UNKNOWN) for p in word.rstrip(".").split(".")]
        usual = next((kind for kind in parts if kind in STOPS), parts[-1])
        return usual if usual in STOPS else self.own.get(key(word), usual)

    def of_file(self, name: str) -> str | None:
        """The kind of the rows that state none."""
        path = PurePosixPath(bare(name).lower())
        return next((kind for glob, kind in self.by_file.items() if path.match(glob.lower())), None)


def listed(words: Counter[str], most: int = 8) -> str:
    """Such as `'open' (30), 'deferred' (1)`."""
    ranked = sorted(words.items(), key=lambda item: (-item[1], item[0]))
    shown = ", ".join(f"{word!r} ({count:,})" for word, count in ranked[:most])
    return shown + ", ..." * (len(ranked) > most)
