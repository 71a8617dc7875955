"""A loader's place in its epochs, and the run that is moving it."""

import sys
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from headrace._errors import HeadraceError, UsageError
from headrace._loader.ending import refuse_uncounted
from headrace._loader.job import Job
from headrace._loader.options import Options
from headrace._loader.run import Run
from headrace._loader.stats import Stats
from headrace._ranks.detect import Ranks, refuse_dataloader_worker, resolve_ranks, warn_of_launcher
from headrace._ranks.votes import Votes
from headrace._sources.python.passes import in_divided_stream
from headrace._state.model import Position

if TYPE_CHECKING:
    from headrace._coordination.coordinator import Coordinator


class Place:
    """It does not refer to the loader, so a loader that is dropped can still close it."""

    def __init__(self, options: Options) -> None:
        self.options, self.stats, self.epoch = options, Stats(), 0
        self._job: Job | None = None
        self._at: Position | Run = Position()  # one field, so that a signal handler never sees half a move
        self._left_at: Position | None = None  # where an iteration was abandoned
        self._iteration: object | None = None
        self._votes: Votes | None = None
        self._coordinator: Coordinator | None = None
        if options.coordinator is not None:
            from headrace._coordination import coordinator

            self._coordinator = coordinator.Coordinator(options.coordinator, options.timeout, options.random_filter)

    @property
    def job(self) -> Job:
        if self._job is None:
            self._job = Job(self.options, self._find_ranks())
        return self._job

    def _find_ranks(self) -> Ranks:
        options = self.options
        return Ranks(0, 1) if self._coordinator else resolve_ranks(options.rank, options.world_size, options.row_split)

    def here(self) -> Position:
        """Just after the last batch delivered."""
        at = self._at
        return at if isinstance(at, Position) else at.position()

    def to_save(self) -> Position:
        """It only reads."""
        at, limit = self._at, self.options.steps_per_epoch
        position = self._left_at or (at if isinstance(at, Position) else at.position(looping=bool(self._iteration)))
        return position if limit is None else position._replace(epoch=position.step // limit)

    def in_hand(self) -> dict[str, int]:
        at = self._at
        return at.counts() if isinstance(at, Run) else {}

    def start_of(self, epoch: int) -> Position:
        """With `steps_per_epoch` an epoch is a part of one endless stream, so the earlier ones are passed over."""
        return self._ahead_of(Position(), epoch) if self.options.steps_per_epoch else Position(epoch)

    def _ahead_of(self, position: Position, epoch: int) -> Position:
        assert self.options.steps_per_epoch is not None
        steps = epoch * self.options.steps_per_epoch - position.step
        lanes = {lane: each._replace(replay=each.replay + steps) for lane, each in position.lanes.items()}
        return position._replace(epoch=epoch, step=position.step + steps, lanes=lanes)

    def go_to(self, position: Position, left_at: Position | None = None) -> None:
        """Leaves the present epoch, or the present place in it. The other ranks no longer wait for this one there."""
        votes, self._votes, self._left_at = self._votes, None, left_at
        self._stop(position)
        self.epoch = position.epoch
        if votes is not None:
            votes.leave()

    def pause(self) -> None:
        """Stops the workers, and keeps the place."""
        if self.options.processes is not None:
            self.options.processes.stop()
        self._stop(self.here()._replace(epoch=self.epoch))
        if self._votes is not None:
            self._votes.step_away()

    def release(self) -> None:
        self.go_to(self.here())

    def _stop(self, position: Position) -> None:
        run, self._at, self._iteration = self._at, position, None
        self.stats.stop_clock()
        if isinstance(run, Run):
            self.stats.totals.counts.update(run.counts())
            run.close()

    def iterate(self, loader: object) -> Generator[Any, None, None]:
        """The iterator keeps the `loader` alive."""
        if self._iteration is not None:
            self._abandon()
        run = self.started()
        token = self._iteration = object()
        self._left_at, limit, scope = None, self.options.steps_per_epoch, run.scope
        self.stats.start_clock()
        left = sys.maxsize if limit is None else (self.epoch + 1) * limit - run.held.step - run.held.index
        try:
            while left > 0 and (items := run.next_items(left)):
                held, left = run.held, left - len(items)
                for item in items:
                    held.index += 1
                    yield item
                    if self._iteration is not token or scope.inherited:
                        raise HeadraceError(
                            "This iterator is no longer the loader's: since its last batch the loader was closed, "
                            "moved, iterated again or carried into a forked process. Call iter(loader) again."
                        )
        except GeneratorExit:
            if self._iteration is token:
                self._abandon()
            raise
        except BaseException:
            # The epoch does not advance, so a retry goes on from the last batch delivered.
            if self._iteration is token:
                self.pause()
            raise
        self._end_epoch()

    def _end_epoch(self) -> None:
        if self.options.steps_per_epoch is None:
            self.go_to(Position(self.epoch + 1))
        else:  # the run goes on
            self.stats.stop_clock()
            self.epoch, self._iteration = self.epoch + 1, None

    def _abandon(self) -> None:
        here, limit = self.here(), self.options.steps_per_epoch
        if limit is None:
            self.go_to(Position(self.epoch + 1), here)
        elif here.step == (self.epoch + 1) * limit:
            self._end_epoch()  # a loop that counts its steps never asks for the end
        else:
            self.go_to(self._ahead_of(here, self.epoch + 1), here)

    def started(self, *, to_peek: bool = False) -> Run:
        self.current_job()
        if isinstance(self._at, Run) and self._at.scope.inherited:
            self._votes = None
            self._stop(self.here())
        if isinstance(self._at, Run):
            return self._at
        options, job, position = self.options, self.job, self._at
        self._check_start(job, to_peek)
        claims = None
        if self._coordinator is not None:
            may_step_together = options.world_size is None and options.uneven is None
            claims = self._coordinator.claims(
                options.identity, job.schedules(position)[0], self.epoch, may_step_together
            )
            position = position._replace(lanes=claims.start)
        elif job.equal_steps and job.votes and job.group is not None:
            self._votes = self._votes or Votes(job.group, [position.epoch, position.step])
            self._votes.come_back()
        run = self._at = Run(job, position, self.stats, votes=self._votes, claims=claims)
        return run

    def current_job(self) -> Job:
        """It looks for a group again, since a loader may be asked for its length or a batch before that has started."""
        job = self.job
        if job.ranks.group is not None or not (ranks := self._find_ranks()).group:
            return job
        if (here := self.here()).lanes and ranks[:2] != job.ranks[:2]:
            raise UsageError(
                f"A process group has made this rank {ranks.rank} of {ranks.world}, but the loader has already begun "
                f"its epoch as rank {job.ranks.rank} of {job.ranks.world}. Start the group before you iterate the "
                "loader or load its state, or pass world_size=1."
            )
        self._stop(here)
        self._job = Job(self.options, ranks)
        return self._job

    def _check_start(self, job: Job, to_peek: bool) -> None:
        options = self.options
        refuse_dataloader_worker()
        if job.ranks.world > 1 and options.rank is None and in_divided_stream():
            raise UsageError(
                "This loader is read by another loader, and each would keep only its rank's part, so most records "
                "would be lost. Pass world_size=1 to one of them."
            )
        if job.ranks.world == 1 and not (options.world_size or options.row_split or to_peek or self._coordinator):
            warn_of_launcher()
        if job.equal_steps and not job.votes:
            refuse_uncounted(job)
        job.warn_of_cost()
        job.check_group()
        if options.processes is not None:
            options.processes.start()

    def upcoming(self) -> list[Any]:
        """The next item alone in a list, or an empty list. It moves nothing, and does not talk to other ranks."""
        self.current_job()
        if self._coordinator is None and (isinstance(self._at, Run) or self.job.ranks.group is None):
            return self.started(to_peek=True).upcoming()
        if self.options.processes is not None:
            self.options.processes.start()
        position = Position(self.epoch) if self._coordinator else self.here()
        with closing(Run(self.job, position, Stats(), alone=True)) as run:
            return run.upcoming()
