"""Why a customer did not get a campaign. The codes are stored in `decisions`: never reuse one."""

from enum import IntEnum


class Reason(IntEnum):
    """In the order of the funnel. The first that applies is the one recorded."""

    SENT = 0
    NOT_RUNNING = 1
    ELIGIBILITY = 2
    HOLDS_PRODUCT = 3
    NO_TRANSACTIONS = 25
    CONSENT = 4
    SUPPRESSION = 5
    QUIET_HOURS = 6
    CONVERTED = 7
    COOLDOWN = 8
    NOT_WITHIN = 9
    EARLIER_MESSAGES = 10
    MIN_SCORE = 11
    BELOW_COST = 12
    HOLDOUT = 13
    CAMPAIGN_HOLDOUT = 14
    REPLACED = 24
    PAUSED = 15
    EXPLORATION = 16
    EXCLUSION = 17
    CAP = 18
    CHANNEL_CAP = 19
    BUDGET = 20
    QUOTA = 21
    CHANNEL_CAPACITY = 22
    NOT_REACHED = 23

    @property
    def text(self) -> str:
        return _TEXTS[self]


_TEXTS = {
    Reason.SENT: "sent",
    Reason.NOT_RUNNING: "the day is outside the campaign's dates or weekdays",
    Reason.ELIGIBILITY: "outside its audience, or does not meet its eligibility condition",
    Reason.HOLDS_PRODUCT: "already holds the product, or their holdings are unknown",
    Reason.NO_TRANSACTIONS: "has no card transactions to score it by",
    Reason.CONSENT: "no consent for any of its channels",
    Reason.SUPPRESSION: "on a suppression list, or unsubscribed",
    Reason.QUIET_HOURS: "quiet hours cover every send window",
    Reason.CONVERTED: "has already converted",
    Reason.COOLDOWN: "in its cool-down",
    Reason.NOT_WITHIN: "too close to a campaign that it is kept apart from",
    Reason.EARLIER_MESSAGES: "other days' messages use up the weekly cap, overall or by channel",
    Reason.MIN_SCORE: "the score is below its minimum",
    Reason.BELOW_COST: "the expected value does not exceed the cost and the reward",
    Reason.HOLDOUT: "in the global holdout",
    Reason.CAMPAIGN_HOLDOUT: "in its holdout",
    Reason.REPLACED: "would break a rule beside replaced messages, which may have gone out",
    Reason.PAUSED: "paused, because its daily minimum cannot be met",
    Reason.EXPLORATION: "in the exploration slice, and it was not drawn",
    Reason.EXCLUSION: "cannot go with another of the day's messages",
    Reason.CAP: "the day's other messages use up the cap",
    Reason.CHANNEL_CAP: "the day's other messages use up the cap of its channels",
    Reason.BUDGET: "the day's budget went where it gains more",
    Reason.QUOTA: "the quota went where it gains more",
    Reason.CHANNEL_CAPACITY: "its channels' capacity went where it gains more",
    Reason.NOT_REACHED: "left out within the solver's reported gap",
}
