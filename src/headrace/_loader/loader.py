"""`hr.Loader`: how records are ordered and delivered."""

import contextlib
import copy
import inspect
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from types import EllipsisType
from typing import Any, Self

from headrace._errors import HeadraceError, StateError, check_count
from headrace._loader.callers import fit_loop_of, refuse_second_split
from headrace._loader.ending import steps_in_epoch
from headrace._loader.lightning import FitFollower
from headrace._loader.options import checked_options
from headrace._loader.place import Place
from headrace._loader.restore import restore
from headrace._order.options import Shuffle
from headrace._progress_bar import progress_bar
from headrace._ranks.group import gather_states
from headrace._stages.budget import Budget
from headrace._state.codec import to_state
from headrace._state.model import Checkpoint, Position
from headrace._types import Framework, Partition, Uneven


class Loader:
    """Yields batches, each a dict of columns. One iteration is one epoch.

    The order depends only on the files, the options, the seed, the epoch, the rank and the world size. Over all
    ranks each record comes once an epoch, and whatever is dropped, skipped or padded is counted in `stats()`.

    Args:
        data: The result of `hr.dataset`, `hr.stream` or `hr.mix`, an object with `__len__` and `__getitem__`, or any
            other iterable.
        batch_size: Rows in each batch on each rank, or an `hr.Budget`. None yields single rows.
        global_batch_size: In place of `batch_size`: the rows of a step over all ranks. The ranks' batches, joined in
            rank order, are then the same on any world size that divides it.
        lanes: The streams that feed each global batch. It must divide the global batch size. By default it follows
            from that and the data, and is at most 64.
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
        uneven: When ranks run out at different steps: "allow" it, "share" what is left, "drop" it, or "pad" with rows
            that the column "is_padding" marks. By default "allow". In a live group a shuffled loader shares (under
            JAX it drops), and an unshuffled one asks you to choose.
        coordinator: "sqlite:///path" or "zk://host:port/path". Workers then claim files of one ordered list in place
            of a fixed share, and progress lives in the coordinator.
        transform: A function, or a list of them, from one batch to one (or yielding several). Like `filter`, it runs
            in the workers on NumPy columns, and gets a seeded generator if it has a parameter `rng`.
        collate: For Python datasets, a function from a list of examples to a batch. By default they are stacked.
        to: "numpy", "torch", "jax" or "arrow".
        device: A torch device, or a JAX device or sharding, or a dict of those by column.
        threads: By default the CPUs that this process may use; for a Python dataset, one.
        processes: Run Python datasets, `.map`, `filter` and `transform` in this many worker processes, not threads.
        prefetch: Batches kept ready, beyond those that the workers are making.
        timeout: Seconds to wait for one batch before raising `hr.WorkerError`.
        progress: Show a progress bar.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int | Budget | EllipsisType | None = ...,
        *,
        global_batch_size: int | None = None,
        lanes: int | None = None,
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
        partition: Partition = "bytes",
        uneven: Uneven | None = None,
        coordinator: str | None = None,
        transform: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        to: Framework = "numpy",
        device: Any = None,
        threads: int | None = None,
        processes: int = 0,
        prefetch: int = 2,
        timeout: float | None = None,
        progress: bool = False,
    ) -> None:
        # Not `locals()` itself: it holds `self`, and a loader in a cycle would not stop its workers when dropped.
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        self._options = checked_options(self, self._arguments)
        self._place = Place(self._options)
        self._follower: FitFollower | None = None
        weakref.finalize(self, self._place.release)

    @property
    def epoch(self) -> int:
        """The current epoch. It advances when a started iteration ends or is abandoned."""
        return self._place.epoch

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch. For the current epoch it changes nothing, so a resumed loader stays put."""
        if check_count("epoch", epoch, 0) != self.epoch:
            self._place.go_to(self._place.start_of(int(epoch)))

    def __iter__(self) -> Iterator[Any]:
        refuse_second_split(self._place)
        batches = self._with_bar() if self._options.progress else self._place.iterate(self)
        if self._options.coordinator is not None or (loop := fit_loop_of(self)) is None:
            return batches
        if self._follower is None or self._follower.loop() is not loop:
            self._follower = self.sampler = FitFollower(self._place, loop)  # Lightning announces epochs to a sampler
        return self._follower.follow(self, batches)

    def __call__(self) -> Iterator[Any]:
        """The same as `iter`, for frameworks that ask for a generator function."""
        return iter(self)

    def _with_bar(self) -> Generator[Any, None, None]:
        try:
            total = len(self) - self._place.here().step + self.epoch * (self._options.steps_per_epoch or 0)
        except TypeError:
            total = None
        unit = "rows" if self._options.single_rows else "batches"
        with (
            progress_bar(f"epoch {self.epoch}", total, unit=unit) as advance,
            contextlib.closing(self._place.iterate(self)) as items,
        ):
            for item in items:
                advance(1)
                yield item

    def start(self) -> Self:
        """Starts the workers now, so that the first batch is ready when it is asked for."""
        self._place.started()
        return self

    def close(self) -> None:
        """Stops the workers. The loader keeps its place, and starts them again if it is iterated."""
        self._place.pause()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def peek(self) -> Any:
        """Returns a copy of the next batch, without moving the loader or talking to other ranks."""
        if not (upcoming := self._place.upcoming()):
            raise HeadraceError(f"There is no batch to peek at: epoch {self.epoch} has no more on this rank.")
        return copy.deepcopy(upcoming[0])

    def state_dict(self, all_ranks: bool = False) -> Any:
        """Returns the position after the last batch delivered: a dict of one JSON string, of a few kilobytes.

        It only reads, so a signal handler or another thread may call it. With `all_ranks`, which every rank must call
        together, it returns the list of all ranks' states. That list resumes on any world size.
        """
        self._refuse_state()
        state = self._state((self._follower and self._follower.last_trained()) or self._place.to_save())
        return gather_states(state, self._place.job.ranks) if all_ranks else state

    def _state(self, position: Position) -> dict[str, str]:
        return to_state(Checkpoint(self._options.identity, *self._place.job.ranks[:2], position))

    def load_state_dict(self, state: Any, strict: bool = True) -> None:
        """Goes on from a state: this rank's own, any one rank's, or the list of all ranks'.

        Another rank's state takes this rank to the same step. The list also allows another world size: the rest of
        the epoch is shared out anew, each record once. Another batch size is accepted where the rows' order does not
        rest on it. Any other change to the files or the options raises `hr.StateError`.

        With `strict=False` it also accepts other mix weights, named sources that were added or removed, and added
        files. Each source keeps its place, and new files join with its next pass.
        """
        self._refuse_state()
        restore(self._place, state, strict)

    def _refuse_state(self) -> None:
        if self._options.coordinator is not None:
            raise StateError(
                "A loader with a coordinator has no state of its own: progress lives in the coordinator, and a "
                "restarted worker carries on from there. Leave the loader out of your checkpoint."
            )

    def stats(self) -> dict[str, Any]:
        """Returns this rank's counts since the loader was made, the seconds of each stage, and the bottleneck."""
        return self._place.stats.report(self._place.in_hand(), self._options.data._names, self._options.threads)

    def __len__(self) -> int:
        """The batches in this epoch, where that is known without reading the data for it."""
        options = self._options
        if options.steps_per_epoch is not None:
            return options.steps_per_epoch
        if options.order.repeat:
            raise TypeError("A loader with repeat=True has no length. Give it one with steps_per_epoch.")
        if options.coordinator is not None:
            raise TypeError(
                "With a coordinator, a worker's share follows its speed. Fix a length with steps_per_epoch."
            )
        if not options.countable:
            raise TypeError(
                "A filter, keep_rate, skipping, .map, .pack, .holdout, a budget or a transform that yields leaves the "
                "length unknown. Fix one with steps_per_epoch."
            )
        job, start = self._place.current_job(), Position(self.epoch, earlier=self._place.here().earlier)
        if not job.counted:
            raise TypeError('The length is unknown until the files are counted. Pass partition="records" for that.')
        if job.equal_steps and job.shares(start):
            raise TypeError('Ranks that share whole files have no known length. Pass uneven="drop" for one.')
        return steps_in_epoch(job, job.schedules(start))

    def __getstate__(self) -> tuple[dict[str, Any], int, Any]:
        """A copy has no workers or counts. One made at an epoch's start looks up its own rank, as a child must."""
        here = self._place.here()._replace(epoch=self.epoch)
        if self._options.coordinator is not None or here == self._place.start_of(self.epoch):
            return self._arguments, self.epoch, None
        return self._arguments, self.epoch, self._state(here)

    def __setstate__(self, stored: tuple[dict[str, Any], int, Any]) -> None:
        arguments, epoch, state = stored
        Loader.__init__(self, **arguments)
        self.set_epoch(epoch) if state is None else self.load_state_dict(state)

    def __repr__(self) -> str:
        defaults = inspect.signature(Loader).parameters
        given = {name: value for name, value in self._arguments.items() if name != "data"}
        options = [f"{name}={_brief(value)}" for name, value in given.items() if value != defaults[name].default]
        place = f"epoch {self.epoch}, step {self._place.here().step}"
        return f"<headrace.Loader of {self._options.data._summary()}; {', '.join(options)}; at {place}>"

    def __bool__(self) -> bool:
        return True


def _brief(value: Any) -> str:
    """A function goes by its name."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_brief, value))}]"
    if isinstance(value, partial):
        return _brief(value.func).lstrip("_")
    return getattr(value, "__name__", type(value).__name__) if callable(value) else repr(value)
