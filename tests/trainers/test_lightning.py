import contextlib

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


class Module(lightning.LightningModule):
    def __init__(self, make_loader, *, crash_at=None, estimates=False):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []
        self.train_dataloader_of, self.crash_at, self.estimates = make_loader, crash_at, estimates

    def configure_optimizers(self):
        if self.estimates:
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0.1)

    def train_dataloader(self):
        return self.train_dataloader_of()

    def training_step(self, batch, index):
        if self.global_step == self.crash_at:
            raise InterruptedError
        self.seen.append([id for each in (batch if isinstance(batch, list) else [batch]) for id in each["id"].tolist()])
        return self.layer.weight.sum()

    def validation_step(self, batch, index):
        pass


class Saver(lightning.Callback):
    """Saves at each kind of moment in the second epoch, and notes how many batches had been trained on by then."""

    def __init__(self, folder):
        self.folder, self.saved = folder, {}

    def save(self, trainer, module, moment):
        if moment not in self.saved and trainer.current_epoch == 1:
            trainer.save_checkpoint(self.folder / moment)
            self.saved[moment] = len(module.seen)

    def on_train_epoch_start(self, trainer, module):
        self.save(trainer, module, "epoch_start")

    def on_train_batch_start(self, trainer, module, *_):
        self.save(trainer, module, "before_last" if trainer.is_last_batch else "before_first")

    def on_train_batch_end(self, trainer, module, *_):
        self.save(trainer, module, "after_last" if trainer.is_last_batch else "after_first")

    def on_validation_end(self, trainer, module):
        self.save(trainer, module, "last_validation" if trainer.is_last_batch else "validation")

    def on_train_epoch_end(self, trainer, module):
        self.save(trainer, module, "epoch_end")


def trainer_for(*callbacks, **settings):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    saves = any(isinstance(each, ModelCheckpoint) for each in callbacks)
    return lightning.Trainer(
        accelerator="cpu", callbacks=list(callbacks), enable_checkpointing=saves, **quiet | {"max_epochs": 3} | settings
    )


def fit(module, *callbacks, resume=None, validates=False, **settings):
    with contextlib.suppress(InterruptedError):
        trainer_for(*callbacks, **settings).fit(module, val_dataloaders=[[0]] if validates else None, ckpt_path=resume)
    return module.seen


@pytest.fixture
def loader(tmp_path):
    hr.write(tmp_path / "data" / "part", {"id": np.arange(40)}, shards=2)
    return lambda size=10, **options: hr.Loader(hr.dataset(tmp_path / "data"), size, shuffle=True, **options)


def batches_of(loader, epochs):
    return [batch["id"].tolist() for _ in range(epochs) for batch in loader]


LOADERS = {
    "no length": {},
    "records": {"partition": "records"},
    "filter": {"partition": "files", "filter": lambda batch: batch["id"] % 5 > 0},
    "steps_per_epoch": {"steps_per_epoch": 3},
}
SETTINGS = {
    "defaults": {},
    "reloaded": {"reload_dataloaders_every_n_epochs": 1, "validates": True},
    "validation": {"val_check_interval": 2, "validates": True},
    "max_steps": {"max_steps": 9, "max_epochs": -1},
    "max_steps, reloaded": {"max_steps": 9, "reload_dataloaders_every_n_epochs": 1, "validates": True},
}


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("options", LOADERS.values(), ids=LOADERS)
def test_every_kind_of_checkpoint_resumes_to_the_batches_that_followed_it(tmp_path, loader, options, settings):
    saver = Saver(tmp_path)
    whole = fit(Module(lambda: loader(**options)), saver, **settings)
    assert whole == batches_of(loader(**options), 3)[: settings.get("max_steps")]
    assert len(saver.saved) >= 6
    for moment, done in saver.saved.items():
        assert fit(Module(lambda: loader(**options)), resume=tmp_path / moment, **settings) == whole[done:], moment


@pytest.mark.parametrize(
    ("make", "module", "settings"),
    [
        (lambda loader: loader(), {"estimates": True}, {"max_steps": 12}),
        (lambda loader: loader(partition="records"), {"estimates": True}, {}),
        (lambda loader: loader(), {}, {"limit_train_batches": 3}),
        (lambda loader: [loader(partition="records"), loader(16, partition="records")], {}, {}),
    ],
    ids=["estimated steps, no length", "estimated steps", "limit_train_batches", "a shorter loader that cycles"],
)
def test_other_ways_to_train_resume_too(tmp_path, loader, make, module, settings):
    saver = Saver(tmp_path)
    whole = fit(Module(lambda: make(loader), **module), saver, **settings)
    for moment, done in saver.saved.items():
        assert fit(Module(lambda: make(loader), **module), resume=tmp_path / moment, **settings) == whole[done:], moment


@pytest.mark.parametrize(
    ("saving", "done"), [({}, 4), ({"every_n_train_steps": 5}, 5), ({"save_on_exception": True}, 6)], ids=str
)
def test_a_crash_resumes_from_what_model_checkpoint_saved(tmp_path, loader, saving, done):
    fit(Module(loader, crash_at=6), ModelCheckpoint(tmp_path, "latest", enable_version_counter=False, **saving))
    assert fit(Module(loader), resume=tmp_path / "latest.ckpt") == batches_of(loader(), 3)[done:]


def test_one_loader_that_is_reloaded_goes_through_its_epochs_in_turn(loader):
    same = loader()
    assert fit(Module(lambda: same), reload_dataloaders_every_n_epochs=1) == batches_of(loader(), 3)


def test_a_state_taken_after_training_stopped_has_not_counted_the_batch_fetched_ahead(loader):
    used, fresh = loader(), loader()
    fit(Module(lambda: used), max_steps=2)
    fresh.load_state_dict(used.state_dict())
    assert batches_of(fresh, 1) == batches_of(loader(), 1)[2:]


def test_a_loader_that_was_put_in_a_later_epoch_stays_there(loader):
    moved = loader()
    moved.set_epoch(2)
    assert fit(Module(lambda: moved), max_epochs=1) == batches_of(loader(), 3)[8:]


def test_the_options_may_change_between_epochs_but_not_within_one(tmp_path, loader):
    fit(Module(loader), Saver(tmp_path))
    assert fit(Module(lambda: loader(seed=1)), resume=tmp_path / "epoch_end") == batches_of(loader(seed=1), 3)[8:]
    with pytest.raises(hr.StateError, match="seed"):
        fit(Module(lambda: loader(seed=1)), resume=tmp_path / "after_first")


def test_lengths_that_change_from_epoch_to_epoch_are_warned_of(loader):
    with pytest.warns(UserWarning, match="cuts longer epochs short"):
        fit(Module(lambda: loader(partition="records", file_keep_rate=0.99)), max_steps=1)
