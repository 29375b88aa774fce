import pytest
import torch
from accelerate import Accelerator, skip_first_batches

from tfrio.torch import DataLoader
from trainers import jobs
from trainers.jobs import SIZES, notes, on_ranks


def train(run, checkpoint=None):
    model = jobs.Model(run)
    given = {"model": model, "optimizer": model.make_optimizer(), "checkpoint": checkpoint}
    names = jobs.follow_recipe("accelerator", accelerator=Accelerator(cpu=True), **given)
    return model.weights(), names["predictions"]


def test_each_record_comes_once_and_a_resume_equals_the_unbroken_run():
    unbroken = on_ranks(train, "unbroken")
    jobs.assert_whole_epochs(jobs.steps_of("unbroken"), 3)
    assert [predictions for _, predictions in unbroken] == [list(range(SIZES["validation"]))] * 2
    for step, place in {3: "0-48", 4: "1-0", 9: "2-16"}.items():
        assert on_ranks(train, f"from-{step}", f"checkpoint-{place}") == unbroken
        assert notes(f"from-{step}") == [own[step:] for own in notes("unbroken")]


def prepare_everything():
    accelerator, loader = Accelerator(cpu=True), DataLoader(jobs.dataset("train"), 8)
    optimizer = jobs.Model("run").make_optimizer()
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    prepared, optimizer, stepper = accelerator.prepare(loader, optimizer, scheduler)
    assert prepared is loader
    optimizer.step()
    stepper.step()
    assert (len(loader), scheduler.last_epoch) == (jobs.STEPS, jobs.RANKS)

    accelerator.save_state("saved")
    accelerator.wait_for_everyone()
    loader.set_epoch(2)
    accelerator.load_state("saved")
    assert loader.state_dict()["epoch"] == 2
    with pytest.raises(TypeError, match="resume with state_dict"):
        next(iter(skip_first_batches(loader, 1)))


def test_what_goes_wrong_without_the_recipe():
    on_ranks(prepare_everything)
