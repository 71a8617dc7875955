"""Keeps a loader in step with Lightning's fit loop.

Lightning takes batches that it has not trained on: one ahead if the loader has no length, and the one in hand when a
step fails. So a state is that after the last batch which Lightning counts as processed, and an iteration of which it
processed none is undone. Lightning also keeps a saved state to itself if the checkpoint is from an epoch's end, and
does not tell a new loader which epoch it is. The loader fetches both.
"""

import warnings
import weakref
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import Any

from headrace._errors import StateError
from headrace._loader.place import Place
from headrace._loader.restore import restore
from headrace._state.model import Position

_MOST_UNTRAINED = 2


class FitFollower:
    def __init__(self, place: Place, loop: Any) -> None:
        self._place, self.loop = place, weakref.ref(loop)
        self._progress = loop.epoch_loop.batch_progress
        self._resumed = self._announced = False
        self._begin_history()
        _warn_of_changing_length(place, loop)

    def _begin_history(self) -> None:
        self._history: deque[Position] = deque(maxlen=_MOST_UNTRAINED + 1)  # before each batch, and after the last
        self._began = self._taken = self._progress.total.processed

    def last_trained(self) -> Position | None:
        """None if Lightning has trained on all that it took, or if someone else has moved the loader since."""
        now, history = self._place.to_save(), list(self._history)
        untrained: int = self._taken - self._progress.total.processed
        if 0 < untrained < len(history) and (history[-1].epoch, history[-1].step) == (now.epoch, now.step):
            return history[-1 - untrained]
        return None

    def follow(self, loader: object, batches: Generator[Any, None, None]) -> Generator[Any, None, None]:
        """Puts the loader where Lightning's next batch lies. `batches` has not been started."""
        place, epoch = self._place, self._loop.epoch_progress.current.processed
        if self._progress.total.processed == self._began and (start := self.last_trained()):
            place.go_to(start)
        if self._must_resume:
            self._resume(loader)
        if epoch and not place.epoch and place.here() == Position():
            place.go_to(place.start_of(epoch))
        self._begin_history()
        return self._recorded(batches)

    def set_epoch(self, epoch: int) -> None:
        """Lightning calls this on a loader's `sampler` before each epoch. Only the first call matters."""
        if self._announced:
            return
        loop, self._announced = self._loop, True
        if self._must_resume:  # `estimated_stepping_batches` has iterated the loader before the checkpoint was read
            iter(loop._data_fetcher)
        between_epochs = self._resumed and (loop.restarted_on_epoch_end or loop.restarted_on_epoch_start)
        if between_epochs and self._progress.is_last_batch:
            self._progress.reset_on_run()  # it forgets to, and would end the new epoch at once

    @property
    def _loop(self) -> Any:
        return self.loop()

    @property
    def _must_resume(self) -> bool:
        return getattr(self._loop, "is_resuming", False) and not self._resumed

    def _resume(self, loader: object) -> None:
        place, loop, current = self._place, self._loop, self._progress.current
        self._resumed = True
        epoch_is_over = not loop.restarting or (self._progress.is_last_batch and current.processed == current.ready)
        stateful = [each for each in loop._combined_loader.flattened if hasattr(each, "load_state_dict")]
        for each, state in zip(stateful, loop._combined_loader_states_to_load, strict=False):
            if each is loader:
                self._restore(state, may_differ=epoch_is_over)
        if epoch_is_over and place.here().step != place.start_of(place.epoch).step:
            place.go_to(place.start_of(place.epoch + 1))

    def _restore(self, state: Any, *, may_differ: bool) -> None:
        """Between two epochs the data, the options and the world size are free to change."""
        try:
            restore(self._place, state, strict=True)
        except StateError as error:
            if not may_differ:
                raise
            if self._place.options.steps_per_epoch is not None:
                warnings.warn(
                    f"The loader finds its place by counting steps, so records may repeat or be missed. {error}",
                    stacklevel=1,
                )

    def _recorded(self, batches: Generator[Any, None, None]) -> Generator[Any, None, None]:
        # If a signal saved just after an epoch's last batch, Lightning asks for one more batch of that epoch.
        if self._loop.restarting and self._progress.current.ready >= self._loop.max_batches:
            return
        place, history = self._place, self._history
        history.append(place.here()._replace(epoch=place.epoch))
        with closing(batches):
            for batch in batches:
                history.append(place.to_save())
                self._taken += 1
                yield batch
        history[-1] = place.to_save()


def _warn_of_changing_length(place: Place, loop: Any) -> None:
    varies = place.options.order.file_keep_rate < 1 and place.options.steps_per_epoch is None
    if varies and place.job.counted and not loop.trainer.reload_dataloaders_every_n_epochs:
        warnings.warn(
            "With file_keep_rate each epoch has another length. Lightning asks only once, and cuts longer epochs "
            "short. Use steps_per_epoch.",
            stacklevel=1,
        )
