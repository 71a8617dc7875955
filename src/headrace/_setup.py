"""A loader's checked arguments, and the job that they make for one epoch."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from headrace._data import Data
from headrace._errors import UsageError
from headrace._order.keys import derive
from headrace._order.options import OrderOptions
from headrace._order.windows import Course
from headrace._ranks.detect import Ranks, resolve_ranks
from headrace._ranks.group import Group, Votes
from headrace._ranks.steps import steps_after_reshard, steps_in_epoch
from headrace._runtime.callbacks import Callback
from headrace._runtime.evening import Agreement, KnownSteps
from headrace._runtime.pipeline import Job
from headrace._runtime.progress import Progress
from headrace._state.checkpoint import Position
from headrace._state.identity import describe_source, difference
from headrace._state.resume import first_progress
from headrace._types import Json
from headrace._workers.processes.pool import Processes
from headrace._workers.threads import Scope


@dataclass(kw_only=True)
class Setup:
    data: Data
    options: OrderOptions
    single_rows: bool
    steps_per_epoch: int | None
    drop_last: bool
    predicate: Callback | None
    transforms: list[Callback]
    rank: int | None
    world_size: int | None
    chosen_uneven: str | None
    make_converter: Callable[[], Callable[[Any], Any] | None]
    threads: int
    processes: Processes | None
    prefetch: int
    timeout: float | None
    coordinated: bool = False

    @cached_property
    def ranks(self) -> Ranks:
        return resolve_ranks(self.rank, self.world_size)

    @cached_property
    def group(self) -> Group | None:
        return None if self.ranks.group is None else Group(self.ranks)

    @cached_property
    def uneven(self) -> str:
        if self.chosen_uneven is not None:
            return self.chosen_uneven
        if not self.ranks.from_group or self.options.repeat:
            return "allow"
        shuffle = self.options.shuffle
        if shuffle.files or shuffle.records > 1 or shuffle.batches > 1:
            return "drop"
        raise UsageError(
            f"This loader is one of {self.ranks.world} ranks, whose step counts may differ. Choose what happens: "
            'uneven="pad" scores every record once, "drop" stops all ranks together, and "allow" lets each end alone.'
        )

    @cached_property
    def identity(self) -> Json:
        """All that the order rests on, except the ranks. One that is None is left out, so new options can be added."""
        options = asdict(self.options)
        options |= {f"shuffle.{name}": value for name, value in options.pop("shuffle").items()}
        options |= {
            "batch_size": None if self.single_rows else self.options.batch_size,
            "steps_per_epoch": self.steps_per_epoch,
            "drop_last": self.drop_last,
            "filter": self.predicate is not None,
            "weights": self.data._weights,
        }
        described = {name: value for name, value in options.items() if value is not None}
        return {"data": [describe_source(source) for source in self.data._sources], "options": described}

    def difference(self, theirs: Json, whose: str, **more_options: Any) -> str | None:
        ours = self.identity | {"options": self.identity["options"] | more_options}
        return difference(theirs, ours, self.data._sources, whose)

    @property
    def counts_are_known(self) -> bool:
        """Whether every record that is counted is also delivered."""
        skips = any(source.skips for source in self.data._sources)
        return not (skips or self.predicate is not None or self.options.keep_rate < 1)

    def _key(self, epoch: int) -> int:
        return derive(self.options.seed, epoch if self.steps_per_epoch is None else 0)

    def courses(self, epoch: int) -> list[Course]:
        return [
            Course(source, counts, self.options, derive(self._key(epoch), index), *self.ranks[:2])
            for index, (source, counts) in enumerate(zip(self.data._sources, self.data._counts, strict=True))
        ]

    def job(self, position: Position, *, alone: bool = False) -> Job:
        """A job that runs `alone` does not wait for other ranks or talk to them."""
        courses, runs_user_code = self.courses(position.epoch), bool(self.transforms) or self.data._in_python
        return Job(
            courses=courses,
            weights=self.data._weights,
            key=self._key(position.epoch),
            single_rows=self.single_rows,
            drop_last=self.drop_last,
            uneven=self.uneven,
            agreement=None if alone else self._agreement(courses, position),
            predicate=self.predicate,
            transforms=self.transforms,
            convert=self.make_converter(),
            threads=self.threads,
            prefetch=self.prefetch,
            timeout=self.timeout,
            runs_user_code=runs_user_code,
            processes=self.processes if runs_user_code else None,
        )

    def _agreement(self, courses: list[Course], position: Position) -> Callable[[Scope, Progress], Agreement] | None:
        group, uneven = self.group, self.uneven
        if group is not None:
            ours = self.identity | {"options": self.identity["options"] | {"uneven": uneven}}
            group.check_identity(ours, lambda theirs, whose: self.difference(theirs, whose, uneven=uneven))
        if uneven == "allow" or self.options.repeat or self.ranks.world == 1:
            return None
        if group is not None and group.store is not None:
            run = group.next_run()
            return lambda scope, start: Votes(group, run, scope, uneven == "drop", [position.epoch, start.number])
        if not self.counts_are_known:
            raise UsageError(
                f"uneven={uneven!r} needs record counts outside a torch.distributed group, and a filter, keep_rate or "
                'on_corrupt="skip" makes them unknown. Use steps_per_epoch, or uneven="allow".'
            )

        def from_counts(scope: Scope, start: Progress) -> Agreement:
            if position.origin is None:
                return KnownSteps(steps_in_epoch(courses, uneven, self.drop_last) - start.number)
            return KnownSteps(
                steps_after_reshard(courses, position.origin, uneven, self.drop_last, scope) - start.number
            )

        return from_counts

    def start_of(self, epoch: int) -> Position:
        """With `steps_per_epoch` an epoch is a stretch of one endless stream, so the earlier ones are passed over."""
        return self.ahead_of(Position(epoch), epoch * (self.steps_per_epoch or 0))

    def ahead_of(self, position: Position, steps: int) -> Position:
        if not steps or self.coordinated:
            return position
        progress = position.progress or first_progress(self.courses(position.epoch), None)
        if progress.partials or any(transform.yields for transform in self.transforms):
            return position._replace(discard=position.discard + steps)
        return position._replace(progress=progress._replace(number=progress.number + steps, skip=progress.skip + steps))
