"""Jobs that wait for a time (manual: "Time Scheduling for Job Execution").

Three daemons share the work. The schedd turns `cron_minute` and its like into the next `DeferralTime`. The
job's own Requirements, through `MATCH_WINDOW`, keeps it from a slot until shortly before then. The starter
holds the slot until the very second. With `DeferralTime = 5000` and the defaults, a job is matched from 4400
to 4999 and executes at 5000.
"""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Final, NamedTuple

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.values import NUMBER_TYPES, as_int, as_str, fold
from classad.vocabulary import MISSED_DEFERRAL_TIME, VacateReason

MATCH_WINDOW: Final = (
    "(((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime))"
    " && (time() < (DeferralTime + DeferralWindow)))"
)
CRON_FIELDS: Final = {
    "CronMinute": range(60),
    "CronHour": range(24),
    "CronDayOfMonth": range(1, 32),
    "CronMonth": range(1, 13),
    "CronDayOfWeek": range(8),  # 0 and 7 are Sunday
}
CRON_KEYS: Final = tuple(map(fold, CRON_FIELDS))
_MISSED: Final = VacateReason("Job missed deferred execution time", MISSED_DEFERRAL_TIME)
_CRON_TEXT: Final = re.compile(r"[0-9,*/ \\-]*")
_LONGEST_GAP: Final = 8 * 366  # days from one 29 February to the next


class InvalidCron(Exception):
    """The schedd holds the job with this text."""


class _CronTab(NamedTuple):
    minutes: list[int]
    hours: list[int]
    days: list[int]
    months: list[int]
    weekdays: list[int]

    def has(self, day: date) -> bool:
        """A day of the week adds to the days of the month, or stands for them if they are all allowed."""
        if day.month not in self.months:
            return False
        on_weekday = day.isoweekday() % 7 in self.weekdays
        if len(self.days) == len(CRON_FIELDS["CronDayOfMonth"]) and self.weekdays:
            return on_weekday
        return on_weekday or day.day in self.days


def _leading_number(text: str) -> int:
    digits = re.match(r"[0-9]{0,9}", text)
    return int(digits[0] or 0) if digits else 0


def _field(name: str, text: str) -> list[int]:
    """Unlike cron's, a step counts from 0 and not from the start of its range: `5-20/10` is 10 and 20."""
    if not _CRON_TEXT.fullmatch(text):
        raise InvalidCron(f"Invalid parameter value '{text}' for {name}")
    whole, is_weekday, found = CRON_FIELDS[name], name == "CronDayOfWeek", set[int]()
    for item in filter(None, text.replace(" ", "").split(",")):
        span, slash, step_text = item.partition("/")
        step = _leading_number(step_text) if slash else 1
        first, dash, last = span.partition("-")
        if not step:
            raise InvalidCron(f"Invalid cron attribute: {text}")
        if dash:
            values = [n for n in whole if _leading_number(first) <= n <= _leading_number(last)]
        elif "*" in span:
            values = [] if is_weekday else list(whole)
        else:  # a number out of range stands for the whole range
            values = [_leading_number(span)] if _leading_number(span) in whole else list(whole)
        found.update(n for n in ([n % 7 for n in values] if is_weekday else values) if n % step == 0)
    if not found and not is_weekday:
        raise InvalidCron(f"Invalid cron attribute: {text}")
    return sorted(found)


@lru_cache(maxsize=1024)
def _next_run(texts: tuple[str, ...], minute: int, zone: tzinfo | None) -> int:
    """The first run at or after the start of this minute since the epoch."""
    tab = _CronTab(*map(_field, CRON_FIELDS, texts))
    earliest = datetime.fromtimestamp(minute * 60, zone)
    for day in filter(tab.has, (earliest.date() + timedelta(n) for n in range(_LONGEST_GAP))):
        times = ((hour, each) for hour in tab.hours for each in tab.minutes)
        for hour, each in times:
            if day > earliest.date() or (hour, each) >= (earliest.hour, earliest.minute):
                return int(datetime(day.year, day.month, day.day, hour, each, tzinfo=zone).timestamp())
    raise InvalidCron("the days that they name never come")


def next_cron_time(job: Ad, env: Env) -> int:
    texts = tuple([as_str(attribute(job, key, None, env), "*") for key in CRON_KEYS])
    return _next_run(texts, env.now // 60 + 1, env.zone)


class Deferral(NamedTuple):
    time: int  # 0 if it is no number
    opens: int  # when `MATCH_WINDOW` becomes true
    closes: int  # and false again


def deferral_of(job: Ad, env: Env) -> Deferral:
    keys = ("deferraltime", "deferralwindow", "deferralpreptime", "scheddinterval")
    time, window, preparation, interval = (as_int(attribute(job, key, None, env)) for key in keys)
    return Deferral(time, time - preparation - interval, time + window)


def is_past(job: Ad, env: Env) -> bool:
    """Whether it is too late to start the job for its present DeferralTime, or it has none."""
    return type(attribute(job, "deferraltime", None, env)) not in NUMBER_TYPES or (
        env.now > deferral_of(job, env).closes
    )


def wait_in_starter(job: Ad, env: Env) -> int | VacateReason:
    """The seconds until a job that has a DeferralTime executes, or why it is held."""
    time = deferral_of(job, env).time
    return _MISSED if time <= 0 or is_past(job, env) else max(0, time - env.now)
