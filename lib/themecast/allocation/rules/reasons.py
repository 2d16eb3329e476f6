"""Why a customer did not get a campaign. The codes are stored in `decisions`: never reuse one."""

from enum import IntEnum


class Reason(IntEnum):
    """In the order of the funnel. The first that applies is the one recorded."""

    SENT = 0
    NOT_RUNNING = 1
    ELIGIBILITY = 2
    CONSENT = 3
    SUPPRESSION = 4
    QUIET_HOURS = 5
    CONVERTED = 6
    COOLDOWN = 7
    NOT_WITHIN = 8
    EARLIER_MESSAGES = 9
    MIN_SCORE = 10
    BELOW_COST = 11
    HOLDOUT = 12
    CAMPAIGN_HOLDOUT = 13
    PAUSED = 14
    EXPLORATION = 15
    EXCLUSION = 16
    CAP = 17
    CHANNEL_CAP = 18
    BUDGET = 19
    QUOTA = 20
    CHANNEL_CAPACITY = 21
    NOT_REACHED = 22

    @property
    def text(self) -> str:
        return _TEXTS[self]


_TEXTS = {
    Reason.SENT: "sent",
    Reason.NOT_RUNNING: "the day is outside the campaign's dates",
    Reason.ELIGIBILITY: "does not meet its eligibility condition",
    Reason.CONSENT: "no consent for any of its channels",
    Reason.SUPPRESSION: "on a suppression list",
    Reason.QUIET_HOURS: "quiet hours cover every send window",
    Reason.CONVERTED: "has already converted",
    Reason.COOLDOWN: "in its cool-down",
    Reason.NOT_WITHIN: "too close to a campaign that it is kept apart from",
    Reason.EARLIER_MESSAGES: "other days' messages use up the weekly cap, overall or by channel",
    Reason.MIN_SCORE: "the score is below its minimum",
    Reason.BELOW_COST: "the expected value does not exceed the cost",
    Reason.HOLDOUT: "in the global holdout",
    Reason.CAMPAIGN_HOLDOUT: "in its holdout",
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
