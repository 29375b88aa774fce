"""Lightning's side of the tests. Its `ddp` strategy runs this file again for each rank."""

import sys

import lightning
import torch.distributed as dist
from lightning.pytorch.strategies import DDPStrategy
from torchmetrics import MeanMetric

from trainers import jobs


class Module(lightning.LightningModule):
    def __init__(self, run):
        super().__init__()
        self.model, self.mean = jobs.Model(run), MeanMetric()

    def configure_optimizers(self):
        return self.model.make_optimizer()

    def training_step(self, batch):
        return self.model(**batch)["loss"]

    def validation_step(self, batch):
        self.mean.update(batch["labels"])
        self.log("mean", self.mean)
        if not self.trainer.sanity_checking:
            jobs.note(f"{self.model.run}-validation", batch["labels"].tolist())

    def on_train_end(self):
        mean = float(self.trainer.callback_metrics.get("mean", -1))
        jobs.note(f"{self.model.run}-end", {"weights": self.model.weights(), "mean": mean})


class MeetingInAFile(DDPStrategy):
    """Lightning's own store would listen on every interface."""

    def __init__(self, place, start_method):
        super().__init__(start_method=start_method)
        self.place = place

    def setup_distributed(self):
        self.set_world_ranks()
        dist.init_process_group(
            "gloo", self.place, rank=self.global_rank, world_size=self.world_size
        )
        super().setup_distributed()


def make_trainer(start_method="fork", place=None, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(
        accelerator="cpu",
        devices=jobs.RANKS,
        strategy=MeetingInAFile(place or jobs.meeting_place(), start_method),
        enable_checkpointing="callbacks" in options,
        **{"max_epochs": 3, **quiet, **options},
    )


def fit(run, trainer, **names):
    jobs.follow_recipe("fit", trainer=trainer, model=Module(run), **names)


if __name__ == "__main__":
    fit("run", make_trainer(*sys.argv[1:]))
