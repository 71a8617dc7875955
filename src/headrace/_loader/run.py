"""One run of the stages, from some point in an epoch, as the user's thread sees it. It does not refer to the loader."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from headrace._errors import HeadraceError, UsageError, WorkerTimeoutError
from headrace._loader import ending
from headrace._loader.job import Job
from headrace._loader.options import YIELDS_IN_GLOBAL_BATCH
from headrace._loader.stages import Recipe, Stages
from headrace._loader.stats import Stats
from headrace._loader.transfer import Transfer
from headrace._order.keys import derive
from headrace._ranks.votes import Alone, Votes
from headrace._stages.batches import Batches
from headrace._stages.outlet import Outlet
from headrace._state.model import Position
from headrace._state.resume import lanes_at
from headrace._workers.threads import Cancelled, Late, Scope

if TYPE_CHECKING:
    from headrace._coordination.feed import Claims

T = TypeVar("T")

_LOOK_AHEAD_SECONDS = 2.0


@dataclass(slots=True)
class Held:
    """The group that is being handed out. The loader advances `index` itself, which is all that a step changes."""

    group: Batches
    step: int  # before the group
    previous: "Held | None"
    index: int = 0
    last: bool = False  # no step follows the group


class Run:
    def __init__(
        self,
        job: Job,
        position: Position,
        stats: Stats,
        *,
        alone: bool = False,
        votes: Votes | None = None,
        claims: "Claims | None" = None,
    ) -> None:
        """One that runs `alone` does not wait for other ranks or talk to them."""
        self._options, self._start, self._stats, self._claims = job.options, position, stats, claims
        self._equal_steps, self._votes = job.equal_steps and not alone, votes is not None
        self._waiting_since: list[float] = []
        self._error: BaseException | None = None
        self.held = Held(Batches([], [], lambda _: position.lanes), position.step, None)
        self.scope = Scope(stats.meter)
        if votes is not None:
            votes.waited = partial(_seconds_since, self._waiting_since)
        convert, key = job.options.make_converter(), job.key(position.epoch)
        late = convert if job.options.on_device else None
        schedules = job.schedules(position)
        if claims is not None:
            key = derive(key, claims.key)
        recipe = Recipe(
            job, position, schedules, key, stats.meter, None if late else convert, claims.open if claims else None
        )
        self._yields = recipe.yields
        self._transfer = None if late is None else Transfer(recipe, late, self.scope, alone=alone)
        self._outlet = self._open(recipe, votes)

    def _open(self, recipe: Recipe, votes: Votes | None) -> Outlet:
        """Stages that need the transform's results run on a second thread."""
        job, scope = recipe.job, self.scope
        lanes = lanes_at(recipe.position, recipe.schedules, job.lanes, job.lane_count)
        if self._equal_steps and (votes is not None or job.runs_all_lanes):
            groups = ending.by_votes(recipe, lanes, scope, votes or Alone(recipe.position.step))
        elif self._equal_steps and ending.needs_trial(recipe):
            groups = ending.by_trial(recipe, lanes, scope)
        else:
            stages = ending.by_counts(recipe, lanes, scope) if self._equal_steps else Stages(recipe, lanes, scope)
            if self._transfer is None and not stages.replays:
                return stages.outlet
            groups = iter(stages)
        depth = max(job.options.prefetch, 1)
        return Outlet(scope, groups if self._transfer is None else self._transfer.moved(groups), lambda: depth)

    def position(self, *, looping: bool = False) -> Position:
        """After the last step delivered. While the user is `looping`, a last step finishes the epoch. It only reads."""
        held = self.held
        previous, index = held.previous, held.index  # in this order, since the user's thread may be moving on
        if not index:
            if previous is None or not previous.index:
                return self._start
            held, index = previous, previous.index
        group, finished = held.group, looping and held.last and index == len(held.group.sizes)
        notes: dict[str, Any] = {"yields": self._yields} | group.notes
        return self._start._replace(step=held.step + index, lanes=group.after(index), finished=finished, **notes)

    def counts(self) -> dict[str, int]:
        """What has been delivered of the group in hand, which the totals do not yet hold."""
        held = self.held
        return {"batches": held.index, "rows": sum(held.group.sizes[: held.index])}

    def next_items(self, most: int) -> list[Any]:
        """Some items that may be handed out, by advancing `held.index` over them. Empty at the end of the epoch."""
        if self.held.index == len(self.held.group.items) and not self._advance():
            return []
        held = self.held
        items, index = held.group.items, held.index
        if self._options.order.repeat or self._claims is not None:
            return items[index : index + most]
        if index + 1 < len(items):
            return items[index:-1]
        held.last = self._is_last()
        return items[index:]

    def _is_last(self) -> bool:
        """A state says whether its step was the epoch's last, and may not wait. So the wait for that comes here.

        Ranks with equal steps must all give the same answer. Otherwise it is not worth holding up a slow stream for:
        at worst, the resumed epoch has no batch.
        """
        if self._error is not None:
            return False
        patience = None if self._equal_steps else _LOOK_AHEAD_SECONDS
        try:
            return self._wait(lambda end: self._outlet.upcoming(end, wait=self._yields), patience) is None
        except Exception as error:
            # The next step meets it. But ranks that vote hold this step back too, and would not join its collectives.
            if self._votes or (self._equal_steps and isinstance(error, WorkerTimeoutError)):
                raise
            return False

    def _advance(self) -> bool:
        held = self.held
        if self._claims is not None and held.index:
            self._claims.passed(held.group.after(held.index)[0])
        while self._error is None and (group := self._wait(self._outlet.get)) is not None:
            self._stats.totals.add(group.tally)
            self._error = group.error
            if group.items:
                self._yields |= "yields" in group.notes
                if self._yields and self._options.global_batch_size is not None:
                    raise UsageError(YIELDS_IN_GLOBAL_BATCH)
                if self._transfer is not None:
                    self._transfer.hand_out(group.items[0])
                self._stats.totals.counts.update(self.counts())
                self.held = Held(group, held.step + held.index, held)
                held.group.items, held.previous = [], None
                return True
            if self._claims is not None and group.error is None:
                self._claims.passed(group.after(0)[0])
        if self._error is not None:
            raise self._error
        return False

    def upcoming(self) -> list[Any]:
        """The next item alone in a list, or an empty list at the end. It waits, and changes nothing."""
        held = self.held
        if held.index < len(held.group.items):
            return [held.group.items[held.index]]
        group = None if self._error else self._wait(self._outlet.upcoming)
        if isinstance(group, Batches) and group.items:
            return group.items[:1]
        if error := self._error or (group.error if isinstance(group, Batches) else None):
            raise error
        return []

    def _wait(self, action: Callable[[float | None], T], patience: float | None = None) -> T:
        began, timeout = perf_counter(), self._options.timeout
        seconds = min((each for each in (patience, timeout) if each is not None), default=None)
        self._waiting_since[:] = [began]
        try:
            return action(None if seconds is None else began + seconds)
        except Late:
            raise WorkerTimeoutError(
                f"No batch arrived within timeout={timeout} seconds. A read, a transform or another rank is stalled; "
                "if it is only slow, raise the timeout."
            ) from None
        except (Cancelled, Exception):
            if not self.scope.closed:
                raise
            raise HeadraceError("The loader was closed while this thread waited for a batch.") from None
        finally:
            self._waiting_since.clear()
            self._stats.meter.add("waiting", perf_counter() - began)

    def close(self) -> None:
        self.scope.close()
        if self._claims is not None and not self.scope.inherited:
            self._claims.leave(self.position().lanes[0])


def _seconds_since(times: list[float]) -> float:
    return max((perf_counter() - each for each in times[:]), default=0.0)
