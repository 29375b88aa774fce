import os
import subprocess
import sys

import lightning
import pytest
from lightning.pytorch.callbacks import ModelCheckpoint

import tfrio
from support.documented import ROOT
from support.training import flat
from tfrio.torch import DataLoader
from trainers import jobs, lightning_job
from trainers.jobs import SIZES, STEPS, notes, steps_of
from trainers.lightning_job import Module, fit, make_trainer

EXACT_MEAN = (SIZES["validation"] - 1) / 2


@pytest.mark.parametrize("start_method", ["fork", "spawn", "popen"])
def test_each_launcher_gives_each_record_once(start_method):
    command = [sys.executable, lightning_job.__file__, start_method, jobs.meeting_place()]
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True, timeout=240)
    assert len(notes("run")) == jobs.RANKS
    jobs.assert_whole_epochs(steps_of("run"), 3)
    assert flat(steps_of("run-validation")) == list(range(SIZES["validation"])) * 3
    assert notes("run-end")[0][0]["mean"] == pytest.approx(EXACT_MEAN)


@pytest.mark.parametrize(
    ("records", "jagged", "is_exact"), [(20, True, True), (20, False, False), (21, True, False)]
)
def test_a_logged_mean_needs_jagged_batches_and_equal_ranks(records, jagged, is_exact):
    class Logging(Module):
        def validation_step(self, batch):
            self.log("mean", batch["labels"].float().mean(), sync_dist=True)

    loader = DataLoader(jobs.dataset("validation")[:records], 8, jagged=jagged)
    (logged,) = make_trainer().validate(Logging("run"), loader, verbose=False)
    assert (logged["mean"] == pytest.approx((records - 1) / 2)) == is_exact


def epochs_of_a_plain_loader(steps):
    loader = tfrio.Loader(tfrio.ExampleReader("train.tfrecord", jobs.FEATURES), 16, shuffle=True)
    return flat([batch["labels"].tolist() for batch in loader][:steps] for _ in range(3))


class Reloaded(lightning.LightningDataModule):
    def train_dataloader(self):
        dataset = jobs.dataset("train", transform=dict)
        return DataLoader(dataset, 8, shuffle=True, jagged=True, num_workers=1)


def test_a_limited_epoch_has_new_records():
    fit("run", make_trainer(limit_train_batches=2))
    assert steps_of("run") == epochs_of_a_plain_loader(2)


def test_reloaded_loaders_with_workers_go_on_to_the_next_epoch():
    make_trainer(reload_dataloaders_every_n_epochs=1).fit(Module("run"), Reloaded())
    assert steps_of("run") == epochs_of_a_plain_loader(STEPS)


def test_the_longer_of_two_zipped_loaders_has_new_records():
    class Zipping(Module):
        def training_step(self, batches):
            return super().training_step(batches[0])

    loaders = [DataLoader(jobs.dataset(name), 8, shuffle=True, jagged=True) for name in SIZES]
    zipped = lightning.pytorch.utilities.CombinedLoader(loaders, "min_size")
    make_trainer().fit(Zipping("run"), zipped)
    assert steps_of("run") == epochs_of_a_plain_loader(2)


# How checkpoints are saved, the trainer's options, and the steps to resume after.
RESUMES = {
    "steps": ({"every_n_train_steps": 1}, {}, [3, 4, 6]),
    "epoch end": ({"save_on_train_epoch_end": True}, {}, [4, 8]),
    "validation end": ({"save_on_train_epoch_end": False}, {"val_check_interval": 2}, [6, 8]),
    "max_steps": ({"every_n_train_steps": 2}, {"max_steps": 10, "max_epochs": -1}, [4, 6]),
    "limited": ({"every_n_train_steps": 1}, {"limit_train_batches": 3}, [3, 4]),
    "limited, epoch end": ({}, {"limit_train_batches": 3}, [3]),
}


@pytest.mark.parametrize(("saving", "options", "steps"), RESUMES.values(), ids=list(RESUMES))
def test_a_resume_equals_the_unbroken_run(saving, options, steps):
    saver = ModelCheckpoint("saved", "{step}", save_top_k=-1, **saving)
    fit("unbroken", make_trainer(callbacks=[saver], **options))
    for step in steps:
        fit(f"from-{step}", make_trainer(**options), checkpoint=f"saved/step={step}.ckpt")
        assert notes(f"from-{step}") == [own[step:] for own in notes("unbroken")]
        assert notes(f"from-{step}-end") == notes("unbroken-end")
