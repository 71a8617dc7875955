"""`hr.Loader`: how records are ordered and delivered."""

import contextlib
import copy
import os
import sys
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from threading import TIMEOUT_MAX
from typing import Any, Self

from headrace._adapters.convert import converter
from headrace._data import as_data, default_threads, for_loader
from headrace._dataset import Dataset
from headrace._errors import HeadraceError, StateError, UsageError, check_choice, check_count
from headrace._order.options import IN_ORDER, OrderOptions, Shuffle
from headrace._progress_bar import progress_bar
from headrace._ranks.detect import refuse_dataloader_worker
from headrace._ranks.group import gather_states
from headrace._ranks.steps import steps_in_epoch
from headrace._runtime.callbacks import Callback
from headrace._runtime.diagnosis import diagnose
from headrace._runtime.run import Ledger, Run
from headrace._setup import Setup
from headrace._state.checkpoint import Checkpoint, Position, from_states, to_state
from headrace._state.resume import first_progress, resume
from headrace._workers.processes.pool import Processes

_COUNTS = ("dropped", "padded", "skipped", "filtered", "sampled_out", "files_sampled_out")


class Loader:
    """Yields batches, each a dict of columns. One iteration is one epoch.

    The order depends only on the files, the options, the seed, the epoch, the rank and the world size. Over all
    ranks each record comes once an epoch, and whatever is dropped, skipped or padded is counted in `stats()`.

    Args:
        data: The result of `hr.dataset`, `hr.stream` or `hr.mix`, an object with `__len__` and `__getitem__`, or any
            other iterable.
        batch_size: Records in each batch on each rank. None yields single rows.
        shuffle: True, False or an `hr.Shuffle`.
        seed: The same on all ranks.
        repeat: Never end: start the data again, in a new order, without a short batch in between.
        steps_per_epoch: Cut that endless stream into epochs of this many batches. Implies `repeat`.
        drop_last: Leave out a last batch that is short.
        keep_rate: Keep each record with this chance, drawn anew each epoch.
        file_keep_rate: The same for whole files.
        filter: A function from any number of records to a bool mask. Batches are refilled to size.
        rank, world_size: By default those of a live torch.distributed or JAX group or of Ray Train, else RANK and
            WORLD_SIZE in the environment, else 0 and 1. They are looked up on first use.
        partition: Shares that are equal in "bytes", or in "records" (files are counted once), or whole "files".
        uneven: When ranks run out at different steps: "allow" it, "drop" the rest, or "pad" with rows that the
            column "is_padding" marks. By default "allow"; in a live group, "drop" if shuffled, and else an error.
        coordinator: "sqlite:///path" or "zk://host:port/path". Workers then claim files of one ordered list in place
            of a fixed share, and progress lives in the coordinator.
        transform: A function, or a list of them, from one batch to one (or yielding several). Like `filter`, it runs
            in the workers on NumPy columns, and gets a seeded generator if it has a parameter `rng`.
        collate: For Python datasets, a function from a list of examples to a batch. By default they are stacked.
        to: "numpy", "torch", "jax" or "arrow".
        device: A torch device, or a JAX device or sharding.
        threads: By default the CPUs that this process may use; for a Python dataset, one.
        processes: Run Python datasets, `filter` and `transform` in this many worker processes instead of threads.
        prefetch: Batches kept ready, beyond those that the workers are making.
        timeout: Seconds to wait for one batch before raising `hr.WorkerError`.
        progress: Show a progress bar.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int | None,
        *,
        shuffle: bool | Shuffle = False,
        seed: int = 0,
        repeat: bool = False,
        steps_per_epoch: int | None = None,
        drop_last: bool = False,
        keep_rate: float = 1.0,
        file_keep_rate: float = 1.0,
        filter: Callable[..., Any] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        partition: str = "bytes",
        uneven: str | None = None,
        coordinator: str | None = None,
        transform: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        to: str = "numpy",
        device: Any = None,
        threads: int | None = None,
        processes: int = 0,
        prefetch: int = 2,
        timeout: float | None = None,
        progress: bool = False,
    ) -> None:
        # Not `locals()` itself: it holds `self`, and a loader in a cycle would not stop its workers when dropped.
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        if not isinstance(shuffle, bool | Shuffle):
            raise TypeError(f"shuffle must be True, False or an hr.Shuffle, not {shuffle!r}.")
        check_choice("partition", partition, ("bytes", "records", "files"))
        check_choice("uneven", uneven, (None, "allow", "drop", "pad"))
        for name, rate in (("keep_rate", keep_rate), ("file_keep_rate", file_keep_rate)):
            if not (hasattr(rate, "__float__") and 0 < rate <= 1):
                raise UsageError(f"{name} must be a number above 0 and at most 1, not {rate!r}.")
        if timeout is not None and not (hasattr(timeout, "__float__") and 0 < timeout <= TIMEOUT_MAX):
            raise UsageError(f"timeout must be a finite number of seconds above 0, or None, not {timeout!r}.")
        if batch_size is None and to == "arrow":
            raise UsageError('to="arrow" gives record batches, so it needs a batch_size.')
        if uneven == "pad" and drop_last:
            raise UsageError('uneven="pad" fills the last batch, and drop_last=True leaves it out. Choose one.')
        options = OrderOptions(
            batch_size=1 if batch_size is None else check_count("batch_size", batch_size, 1),
            shuffle=shuffle if isinstance(shuffle, Shuffle) else Shuffle() if shuffle else IN_ORDER,
            seed=check_count("seed", seed, -(1 << 63)),
            partition=partition,
            keep_rate=float(keep_rate),
            file_keep_rate=float(file_keep_rate),
            repeat=bool(repeat) or steps_per_epoch is not None,
        )
        transforms: Any = transform if isinstance(transform, list | tuple) else [] if transform is None else [transform]
        workers = Processes(self, int(processes)) if check_count("processes", processes, 0) else None
        if to == "arrow" and isinstance(data, Dataset) and filter is None and not transforms:
            data = data._as_stored()
        data = for_loader(as_data(data), options, collate, batch_size is None, filter is not None, uneven, workers)
        self._setup = Setup(
            data=data,
            options=options,
            single_rows=batch_size is None,
            steps_per_epoch=_optional_count("steps_per_epoch", steps_per_epoch, 1),
            drop_last=bool(drop_last),
            predicate=None if filter is None else Callback("filter", filter, workers),
            transforms=[Callback("transform", each, workers) for each in transforms],
            rank=_optional_count("rank", rank, 0),
            world_size=_optional_count("world_size", world_size, 1),
            chosen_uneven=uneven,
            make_converter=converter(to, device),
            threads=_optional_count("threads", threads, 1) or default_threads(data, workers),
            processes=workers,
            prefetch=check_count("prefetch", prefetch, 0),
            timeout=timeout,
        )
        if rank is not None and world_size is not None and rank >= world_size:
            raise UsageError(f"rank must be below world_size, which is {world_size}, not {rank}.")
        self._coordinator = None
        if coordinator is not None:
            from headrace._coordination.coordinator import Coordinator

            self._coordinator = Coordinator(coordinator, self._setup)
            self._setup = self._coordinator.setup
        self._show_progress = progress
        self._ledger = Ledger()
        self._position = Position()  # where the run began, or where the next one will
        self._left_at: Position | None = None  # where an iteration was abandoned
        self._run: Run | None = None
        self._run_steps = 0  # of the run's steps, those that `_position` already counts
        self._closer: Callable[[], Any] | None = None
        self._iteration: object | None = None

    @property
    def epoch(self) -> int:
        """The current epoch. It advances when a started iteration ends or is abandoned."""
        return self._position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch. For the current epoch it changes nothing, so a resumed loader stays put."""
        if check_count("epoch", epoch, 0) != self.epoch:
            self._go_to(self._setup.start_of(int(epoch)))

    def __iter__(self) -> Iterator[Any]:
        return self._with_bar() if self._show_progress else self._iterate()

    def __call__(self) -> Iterator[Any]:
        """The same as `iter`, for frameworks that ask for a generator function."""
        return iter(self)

    def _iterate(self) -> Generator[Any, None, None]:
        if self._iteration is not None:
            self._abandon()
        run = self._started()
        token = self._iteration = object()
        self._left_at = None
        self._ledger.start_clock()
        limit = self._setup.steps_per_epoch
        left = sys.maxsize if limit is None else limit - self._position.step
        try:
            self._discard(run)
            while left > 0 and (run.index < len(run.items) or run.advance()):
                batches = run.items[run.index : run.index + left]
                left -= len(batches)
                for batch in batches:
                    run.index += 1
                    yield batch
                    if self._iteration is not token or run.pipeline.pid != os.getpid():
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
                self.close()
            raise
        if limit is None:
            self._go_to(Position(self.epoch + 1))
        else:
            self._end_stretch(run)

    def _with_bar(self) -> Iterator[Any]:
        try:
            total = len(self) - self._position.step
        except TypeError:
            total = None
        unit = "rows" if self._setup.single_rows else "batches"
        with (
            progress_bar(f"epoch {self.epoch}", total, unit=unit) as advance,
            contextlib.closing(self._iterate()) as items,
        ):
            for item in items:
                advance(1)
                yield item

    def _new_run(self, *, alone: bool = False) -> Run:
        refuse_dataloader_worker()
        if self._setup.processes is not None:
            self._setup.processes.start()
        if self._coordinator is not None and not alone:
            return self._coordinator.run(self.epoch, self._ledger)
        job = self._setup.job(self._position, alone=alone)
        start = self._position.progress or first_progress(job.courses, None)
        if self._position.finished:
            start = start._replace(routes=tuple(route._replace(legs=(), next_lap=1) for route in start.routes))
        return Run(job, start, Ledger() if alone else self._ledger)

    def _started(self) -> Run:
        if self._run is not None and self._run.pipeline.pid != os.getpid():
            self._go_to(self._here())
        if self._run is None:
            self._run, self._run_steps = self._new_run(), 0
            self._closer = weakref.finalize(self, self._run.close)
        return self._run

    def _discard(self, run: Run) -> None:
        while self._position.discard and run.advance():
            records = run.records
            run.index = min(self._position.discard, len(run.items))
            self._ledger.counts.subtract({"batches": run.index, "records": run.records - records})
            self._position = self._position._replace(discard=self._position.discard - run.index)
            self._run_steps = run.steps

    def _here(self) -> Position:
        """Just after the last batch delivered."""
        if self._run is None or not self._run.steps:
            return self._position
        steps = self._run.steps - self._run_steps
        progress = None if self._coordinator else self._run.progress()
        return self._position._replace(step=self._position.step + steps, progress=progress)

    def _next_stretch(self, here: Position) -> Position:
        """The start of the next epoch of an endless stream."""
        assert self._setup.steps_per_epoch is not None
        return self._setup.ahead_of(
            here._replace(epoch=here.epoch + 1, step=0), self._setup.steps_per_epoch - here.step
        )

    def _end_stretch(self, run: Run) -> None:
        """The run goes on into the next epoch."""
        self._ledger.stop_clock()
        self._position, self._run_steps, self._iteration = self._next_stretch(self._here()), run.steps, None

    def _abandon(self) -> None:
        here, limit = self._here(), self._setup.steps_per_epoch
        if here.step == limit and self._run is not None:
            # A loop that counts its steps never asks for the end, and starting again would replay a stream.
            self._end_stretch(self._run)
            return
        self._go_to(Position(self.epoch + 1) if limit is None else self._next_stretch(here))
        self._left_at = here

    def _go_to(self, position: Position) -> None:
        self._position, self._left_at, self._iteration = position, None, None
        self._ledger.stop_clock()
        if self._run is not None and self._closer is not None:
            self._ledger.counts.update(batches=self._run.steps, records=self._run.records)
            self._run = None
            self._closer()

    def start(self) -> Self:
        """Starts the workers now, so that the first batch is ready when it is asked for."""
        self._started()
        return self

    def close(self) -> None:
        """Stops the workers. The loader keeps its place, and starts them again if it is iterated."""
        if self._setup.processes is not None:
            self._setup.processes.stop()
        left_at = self._left_at
        self._go_to(self._here())
        self._left_at = left_at

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def peek(self) -> Any:
        """Returns a copy of the next batch, without moving the loader or talking to other ranks."""
        in_use = self._coordinator is None and (self._run is not None or self._setup.ranks.group is None)
        run = self._started() if in_use else self._new_run(alone=True)
        try:
            if in_use:
                self._discard(run)
            upcoming = run.upcoming()
        finally:
            if not in_use:
                run.pipeline.close()
        if not upcoming:
            raise HeadraceError(f"There is no batch to peek at: epoch {self.epoch} has no more on this rank.")
        return copy.deepcopy(upcoming[0])

    def state_dict(self, all_ranks: bool = False) -> Any:
        """Returns the position after the last batch delivered: a dict of one JSON string, of a few kilobytes.

        With `all_ranks`, which every rank must call together, it returns the list of all ranks' states. That list
        resumes on any world size.
        """
        self._refuse_state()
        position, ranks = self._left_at or self._here(), self._setup.ranks
        if self._iteration is not None and self._run is not None and not self._setup.options.repeat:
            # An error in the next batch is not this call's to raise: the iteration meets it.
            with contextlib.suppress(Exception):
                position = position._replace(
                    finished=self._run.pipeline.pid == os.getpid() and not self._run.upcoming()
                )
        if position.step == self._setup.steps_per_epoch:
            position = self._next_stretch(position)
        state = to_state(self._checkpoint(position))
        return gather_states(state, ranks) if all_ranks else state

    def _checkpoint(self, position: Position) -> Checkpoint:
        return Checkpoint(self._setup.identity, self._setup.ranks.rank, self._setup.ranks.world, position)

    def load_state_dict(self, state: Any) -> None:
        """Goes on from a state: this rank's own, any one rank's, or the list of all ranks'.

        Another rank's state takes this rank to the same step. The list also allows another world size: the rest of
        the epoch is shared out anew, each record once. Raises `hr.StateError` if the files or options have changed.
        """
        self._refuse_state()
        saved = from_states(state)
        for checkpoint in saved:
            if changed := self._setup.difference(checkpoint.identity, "the saved state"):
                raise StateError(f"The state does not fit this loader: {changed}. Restore what it was saved with.")
        self._go_to(resume(saved, self._setup.courses, endless=self._setup.steps_per_epoch is not None))

    def _refuse_state(self) -> None:
        if self._coordinator is not None:
            raise StateError(
                "A loader with a coordinator has no state of its own: progress lives in the coordinator, and a "
                "restarted worker carries on from there. Leave the loader out of your checkpoint."
            )

    def stats(self) -> dict[str, Any]:
        """Returns this rank's counts since the loader was made, the seconds of each stage, and the bottleneck."""
        counts, run = self._ledger.counts, self._run
        return {
            "batches": counts["batches"] + (run.steps if run else 0),
            "records": counts["records"] + (run.records if run else 0),
            **{name: counts[name] for name in _COUNTS},
            **diagnose(self._ledger.meter.read(), self._ledger.elapsed(), self._setup.threads),
        }

    def __len__(self) -> int:
        """The batches in this epoch, where that is known without reading the data for it."""
        setup = self._setup
        if setup.steps_per_epoch is not None:
            return setup.steps_per_epoch
        if setup.options.repeat:
            raise TypeError("A loader with repeat=True has no length. Give it one with steps_per_epoch.")
        if setup.coordinated:
            raise TypeError(
                "With a coordinator, a worker's share follows its speed. Fix a length with steps_per_epoch."
            )
        if not setup.counts_are_known or any(transform.yields for transform in setup.transforms):
            raise TypeError("A filter, keep_rate, skipping or a transform that yields leaves the length unknown.")
        if setup.options.partition != "records" and any(each.shards().counts is None for each in setup.data._sources):
            raise TypeError('The length is unknown until the files are counted. Pass partition="records" for that.')
        return steps_in_epoch(setup.courses(self.epoch), setup.uneven, setup.drop_last)

    def __getstate__(self) -> tuple[dict[str, Any], int, Any]:
        """A copy has no workers or counts. One made at an epoch's start looks up its own rank, as a child must."""
        here = self._here()
        if self._coordinator is not None or here == Position(self.epoch):
            return self._arguments, self.epoch, None
        return self._arguments, self.epoch, to_state(self._checkpoint(here))

    def __setstate__(self, stored: tuple[dict[str, Any], int, Any]) -> None:
        arguments, epoch, state = stored
        Loader.__init__(self, **arguments)
        if state is None:
            self._position = Position(epoch)
        else:
            self.load_state_dict(state)

    def __bool__(self) -> bool:
        return True


def _optional_count(name: str, value: Any, least: int) -> int | None:
    return None if value is None else check_count(name, value, least)
