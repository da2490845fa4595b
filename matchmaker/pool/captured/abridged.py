"""A long queue for one cycle, in which one job stands for the alike ones behind it.

To queue 50,000 jobs takes four times as long as the cycle. So of consecutive jobs that differ in nothing
that a daemon reads, only the first is queued. It is their *head*, and they are its *followers*: the
negotiator is told their number, and they share the head's fate. A follower is queued after all, as a head
of its own, as soon as it could fare otherwise.

Say that 5.0 to 5.99 are alike, and 30 of them are matched with static slots that are sure to accept. Then
5.0 is started and stands for 30 jobs, and 5.30 stays idle and stands for 70. If the slots are partitionable
and have 8 cores to spare, 5.0 to 5.38 are queued, so that the schedd can fill the leftovers as it likes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Final

from attrs import evolve

from classad.ad import Ad
from classad.vocabulary import IDLE, schedd_name
from matchmaker.negotiator import Match
from schedd.autocluster import ResourceRequest
from schedd.intake import is_plain
from schedd.job import Job
from schedd.queue import JobRange, Queue

_ALIKE: Final = frozenset({"clusterid", "jobstatus", "jobuniverse"})


def stretches(ads: Sequence[Ad], asked: Container[Ad] | None) -> dict[Ad, list[Ad]]:
    """Each head with its followers. Either all or none of one stretch are among `asked`."""
    found: dict[Ad, list[Ad]] = {}
    at = 0
    while at < len(ads):
        end = _end_of_stretch(ads, at, asked)
        found[ads[at]] = list(ads[at + 1 : end])
        at = end
    return found


def varying(head: Ad, follower: Ad) -> list[str]:
    """In a stretch, no job differs from the head in more than the first follower does."""
    return [key for key, expr in head.attrs.items() if follower.attrs.get(key) != expr]


def _end_of_stretch(ads: Sequence[Ad], start: int, asked: Container[Ad] | None) -> int:
    head = ads[start]
    own, proc = head.attrs, head.attrs.get("procid")
    if start + 1 == len(ads) or type(proc) is not int or ads[start + 1].attrs.get("procid") != proc + 1:
        return start + 1
    differing = varying(head, ads[start + 1])
    is_made_late = "jobmaterializenextprocid" in head
    if head.expr("jobstatus") != IDLE or is_made_late or not _ALIKE.isdisjoint(differing):
        return start + 1
    pick = itemgetter("procid", *[key for key in own if key not in differing], *differing)
    same, size = slice(1, 1 + len(own) - len(differing)), len(own)
    values, prefix = pick(own)[same], f"{schedd_name(head)}#" if "globaljobid" in differing else None
    is_asked = asked is not None and head in asked
    for at in range(start + 1, len(ads)):
        ad = ads[at]
        try:
            found = pick(ad.attrs)
        except KeyError:
            return at
        if found[0] != proc + at - start or found[same] != values or len(ad.attrs) != size:
            return at
        if ad.base is not head.base or (prefix and not str(ad.attrs["globaljobid"]).startswith(prefix)):
            return at
        if asked is not None and (ad in asked) != is_asked:
            return at
    return len(ads)


class Abridged:
    """`adopt` queues more jobs of a schedd."""

    def __init__(self, dumped: Mapping[Job, Ad], adopt: Callable[[str, list[Ad]], list[Job]]) -> None:
        self._dumped, self._adopt = dumped, adopt
        self.followers: dict[Job, list[Ad]] = {}
        self.slots: dict[Ad, str] = {}  # of the followers that are taken to start

    def split(self, cuts: Mapping[Job, Sequence[int]]) -> None:
        """Make heads of the followers at these indices, which ascend."""
        new = defaultdict[str, dict[Ad, list[Ad]]](dict)
        for job, indices in cuts.items():
            if indices:
                ads, heads = self.followers.pop(job), new[job.facts.schedd]
                if indices[0]:
                    self.followers[job] = ads[: indices[0]]
                for index, end in zip(indices, [*indices[1:], len(ads)], strict=True):
                    heads[ads[index]] = ads[index + 1 : end]
        for schedd, heads in new.items():
            pairs = zip(self._adopt(schedd, list(heads)), heads.values(), strict=True)
            self.followers.update({job: ads for job, ads in pairs if ads})

    def unfold(self, most: Callable[[Job], float]) -> bool:
        """Queue up to so many followers of each head. Returns whether there were any."""
        cuts = {job: range(int(min(most(job), len(ads)))) for job, ads in self.followers.items()}
        self.split(cuts)
        return any(cuts.values())

    def counts(self) -> Counter[Queue]:
        found = Counter[Queue]()
        for job, ads in self.followers.items():
            found[job.queue] += len(ads)
        return found

    def in_full(self, offers: Sequence[Queue]) -> list[Queue]:
        """The offers as they would be with the followers in the queues."""
        more, weights = Counter[JobRange | None](), defaultdict[Queue, float](float)
        for job, ads in self.followers.items():
            more[job.run] += len(ads)
            weights[job.queue] += len(ads) * job.place.weight
        return [_inflated(queue, more, weights[queue]) if queue in weights else queue for queue in offers]

    def take_for_granted(
        self, matches: Iterable[Match], doubtful: Container[str], samples: Container[str]
    ) -> set[Match]:
        """Of matches that each go to the job that they were made for: those that need not be played.

        A job with a `doubtful` slot stands for no other, and one with a sample is played too.
        """
        by_request = defaultdict[ResourceRequest, list[Match]](list)
        for match in matches:
            by_request[match.request].append(match)
        granted, cuts = set[Match](), defaultdict[Job, list[int]](list)
        for request, own in by_request.items():
            line, is_led = self._line(request), False
            for match, (job, index, is_usual) in zip(own, line, strict=False):
                if (
                    index >= 0
                    and is_led
                    and is_usual
                    and not (match.slot in doubtful or match.slot in samples)
                ):
                    granted.add(match)
                    self.slots[self.followers[job][index]] = match.slot
                    continue
                is_led = is_usual and match.slot not in doubtful
                if index >= 0:
                    cuts[job].append(index)
            for job, index, _ in islice(line, 1):  # the first that is left
                if index >= 0:
                    cuts[job].append(index)
        self.split(cuts)
        return granted

    def _line(self, request: ResourceRequest) -> Iterator[tuple[Job, int, bool]]:
        """Each job as a head and an index among its followers, or -1; and whether any slot can start it."""
        assert isinstance(request, JobRange)
        for job in list(request.members):
            followers, is_usual = self.followers.get(job, ()), is_plain(job.ad.flat())
            yield job, -1, is_usual
            keys: Collection[str] = varying(self._dumped[job], followers[0]) if followers else ()
            for index, ad in enumerate(followers):
                yield job, index, is_usual and is_plain({key: ad.attrs[key] for key in keys})


def _inflated(queue: Queue, more: Counter[JobRange | None], weight: float) -> Queue:
    requests = [evolve(run, count=run.count + more[run]) for run in queue.requests]
    counts = Counter(queue.counts)
    for run in queue.requests:
        counts[run.autocluster] += more[run]
    added, ad = counts.total() - queue.idle, queue.advertised
    ad = ad and ad._replace(idle=ad.idle + added, idle_weight=ad.idle_weight + weight)
    return evolve(queue, requests=requests, idle=counts.total(), counts=counts, advertised=ad)
