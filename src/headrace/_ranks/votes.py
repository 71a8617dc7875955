"""How the ranks of a torch group agree during one epoch.

A topic has one key with its latest decision, and a counter of ballots for the round under way. Whoever casts the last
ballot decides, and the others poll for that. A rank that has left the epoch is not waited for. One that is only away,
after an error or `close()`, is waited for until someone has wanted a batch for a while. When it is back, it picks up
the latest decision and votes again. Keys follow the number of ranks, and never the number of steps.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from headrace._errors import StateError, WorkerTimeoutError
from headrace._ranks.group import SOUND, Group
from headrace._types import Json
from headrace._workers.threads import pause

_HIGH = 1 << 32  # a counter holds two numbers: the ballots and the yeses, or the ranks that left and those away
_GRACE = 10.0  # seconds that a batch waits for a rank that is away
_FAREWELL = 5.0
# Seconds between polls. They grow with the wait and with the world, so that the store's load does not.
_SHORTEST_PAUSE, _PAUSE_PER_RANK, _LONGEST_PAUSE, _IDLE_PAUSE = 50e-6, 10e-6, 0.02, 2.0


class Decision(NamedTuple):
    rounds: int = 0
    away: int = 0  # ranks that it went without
    value: Json = None


Rule = Callable[[int, int], Json]  # from the numbers of yeses and of ballots to a decision's value
Deal = Callable[[list[str]], list[str] | None]  # from each rank's offer to each rank's part


class Agreement(Protocol):
    first_step: int

    def latest(self, topic: str) -> Json:
        """The value of the last decision that this rank knows of, or None."""

    def vote(self, topic: str, yes: bool, rule: Rule) -> Json:
        """The value of a later decision."""

    def exchange(self, topic: str, offer: str, deal: Deal) -> str | None:
        """One rank deals for all. None if it declines, or if a rank is absent."""

    def finish(self) -> None: ...


class Alone:
    """The agreement of a rank that runs all lanes itself."""

    def __init__(self, first_step: int) -> None:
        self.first_step = first_step

    def latest(self, topic: str) -> Json:
        return None

    def vote(self, topic: str, yes: bool, rule: Rule) -> Json:
        return rule(yes, 1)

    def exchange(self, topic: str, offer: str, deal: Deal) -> str | None:
        return None if (parts := deal([offer])) is None else parts[0]

    def finish(self) -> None:
        pass


class Votes:
    """It outlives a run, so that a rank can stop and go on within the epoch. One background thread votes at a time."""

    def __init__(self, group: Group, start: list[int]) -> None:
        assert group.attempt is not None
        self._group, self._attempt, self._store = group, group.attempt, group.attempt.store
        self._rank, self._world = group.ranks[:2]
        self._name, self._start, self._pid = next(group.epochs), start, os.getpid()
        self.first_step = start[-1]
        self._decisions: dict[str, Decision] = {}
        self._parts: dict[str, str | None] = {}
        self._current: set[str] = set()  # topics whose latest decision is known
        self._absence = 0  # what this rank has added to the counter of absent ranks
        self.waited: Callable[[], float] = lambda: 0.0  # for how long the user has wanted a batch
        self._enter()

    def _enter(self) -> None:
        def differs(first: Json, rank: int) -> str | None:
            message = f"rank {rank} starts at epoch and step {first}, and this one at {self._start}"
            return None if first == self._start else message

        self._entered, self._error_key = self._attempt.number, f"{self._group.prefix}/error"
        self._key = f"{self._group.prefix}/{self._name}"
        self._store.compare_set(self._error_key, "", SOUND)
        self._store.compare_set(f"{self._key}/absent", "", "0")
        self._group.check(f"{self._name}/start", self._start, differs)

    def latest(self, topic: str) -> Json:
        return self._decisions.get(topic, Decision()).value

    def vote(self, topic: str, yes: bool, rule: Rule) -> Json:
        last = self._decisions.get(topic, Decision())
        decision = last if topic in self._current else self._swap(topic, None, Decision())
        self._current.add(topic)
        if decision == last:
            key, ballot = f"{self._key}/{topic}/{last.rounds}", 1 + _HIGH * yes
            ballots = self._store.add(key, ballot)
            try:
                complete = ballots % _HIGH == self._world
                decision = self._decide(topic, last, ballots, 0, rule) if complete else self._await(topic, last, rule)
            except BaseException:
                with contextlib.suppress(RuntimeError):  # or this rank would count both as a voter and as absent
                    self._store.add(key, -ballot)
                raise
        self._decisions[topic] = decision
        return decision.value

    def exchange(self, topic: str, offer: str, deal: Deal) -> str | None:
        def keys(kind: str) -> list[str]:
            return [f"{self._key}/{topic}/{kind}/{rank}" for rank in range(self._world)]

        def rule(yeses: int, ballots: int) -> bool:
            offers = [each.decode() for each in self._store.multi_get(keys("offer"))] if ballots == self._world else []
            if parts := offers and deal(offers):
                self._store.multi_set(keys("part"), parts)
            return bool(parts)

        if topic not in self._parts:
            own = keys("offer")[self._rank], keys("part")[self._rank]
            self._store.set(own[0], offer)
            while (dealt := self.latest(topic)) is None:
                self.vote(topic, True, rule)
            self._parts[topic] = self._store.get(own[1]).decode() if dealt else None
            self._delete(*own)
        return self._parts[topic]

    def _swap(self, topic: str, old: Decision | None, new: Decision) -> Decision:
        expected = "" if old is None else json.dumps(old)
        return Decision(*json.loads(self._store.compare_set(f"{self._key}/{topic}", expected, json.dumps(new))))

    def _decide(self, topic: str, last: Decision, ballots: int, away: int, rule: Rule) -> Decision:
        decision = self._swap(topic, last, Decision(last.rounds + 1, away, rule(*divmod(ballots, _HIGH))))
        # A rank that looked late may have made the counter before this one again.
        self._delete(*(f"{self._key}/{topic}/{last.rounds - back}" for back in range(2)))
        return decision

    def _await(self, topic: str, last: Decision, rule: Rule) -> Decision:
        # Polling, because a blocking wait would hold the connection that the user's own calls go through.
        began, counter = time.monotonic(), f"{self._key}/{topic}/{last.rounds}"
        keys = [f"{self._key}/{topic}", f"{self._key}/absent", self._error_key, self._attempt.key]
        while True:
            self._pause(time.monotonic() - began)
            text, absent, error, attempt = self._store.multi_get(keys)
            if (decision := Decision(*json.loads(text))) != last:
                return decision
            if error != SOUND:
                raise StateError(error.decode())
            if attempt != self._entered:  # this rank had come before any sign that the job was started again
                self._attempt.follow()
                self._enter()
                self._current.clear()
                return Decision()
            waited, (away, left) = min(self.waited(), time.monotonic() - began), divmod(int(absent), _HIGH)
            if away + left and (away <= last.away or waited > min(_GRACE, self._timeout / 2)):
                ballots = self._store.add(counter, 0)
                if ballots % _HIGH + away + left >= self._world and self._store.get(keys[1]) == absent:
                    return self._decide(topic, last, ballots, away, rule)
            if waited > self._timeout:
                raise WorkerTimeoutError(
                    f"Only {self._store.add(counter, 0) % _HIGH} of {self._world} ranks reached this step within "
                    f"{self._timeout:g} seconds. Every rank must iterate the loader; for one that only this rank "
                    "uses, pass world_size=1."
                )

    @property
    def _timeout(self) -> float:
        return float(self._store.timeout.total_seconds())

    def _pause(self, elapsed: float) -> None:
        shortest = max(_SHORTEST_PAUSE, self._world * _PAUSE_PER_RANK)
        longest, end = _LONGEST_PAUSE + 5 * shortest, time.monotonic() + min(elapsed / 3, _IDLE_PAUSE)
        pause(min(max(elapsed / 3, shortest), longest))
        while not self.waited() and time.monotonic() < end:
            pause(_LONGEST_PAUSE)

    def _delete(self, *keys: str) -> None:
        for key in keys:
            self._store.delete_key(key)

    def _set_absence(self, absence: int) -> int:
        """Returns the counter. A rank that has left the epoch stays out of it."""
        if self._absence in (absence, 1) or self._pid != os.getpid():
            return 0
        change, self._absence = absence - self._absence, absence
        self._current.clear()
        with contextlib.suppress(RuntimeError):  # the store may be gone already
            return int(self._store.add(f"{self._key}/absent", change))
        return 0

    def step_away(self) -> None:
        self._set_absence(_HIGH)

    def come_back(self) -> None:
        self._set_absence(0)

    def leave(self) -> None:
        """The others go on, and stay in step with each other. The last to leave clears the keys away."""
        if self._set_absence(1) == self._world:
            with contextlib.suppress(RuntimeError):
                self._delete(*(f"{self._key}/{name}" for name in ("absent", "start", *self._decisions)))

    def finish(self) -> None:
        """Rank 0 may host the store, so it stays until the others have read the last decision."""
        self.leave()
        began = time.monotonic()
        while self._rank == 0 and (elapsed := time.monotonic() - began) < _FAREWELL:
            # This gives "0" for a key that is gone, and does not make it again.
            absent = int(self._store.compare_set(f"{self._key}/absent", "0", "0"))
            if not 0 < sum(divmod(absent, _HIGH)) < self._world:
                return
            pause(min(elapsed / 3 + _SHORTEST_PAUSE, _LONGEST_PAUSE))
