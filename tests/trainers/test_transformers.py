import functools

import numpy as np
import pytest
import transformers
from transformers import Trainer, TrainingArguments

import tfrio
from support.training import flat
from tfrio.torch import DataLoader, TFRecordDataset, collate
from trainers import jobs
from trainers.jobs import SIZES, notes, on_ranks, steps_of


def arguments(run, **options):
    return TrainingArguments(
        run,
        use_cpu=True,
        ddp_backend="gloo",
        report_to="none",
        disable_tqdm=True,
        dataloader_pin_memory=False,
        per_device_train_batch_size=8,
        per_device_eval_batch_size=8,
        learning_rate=0.1,
        save_steps=1,
        **options,
    )


def train(run, checkpoint=None, accumulated=1, mixed=False):
    model, args = jobs.Model(run), arguments(run, gradient_accumulation_steps=accumulated)
    source = jobs.dataset("train")
    if mixed:
        source = tfrio.mix([source[:20], source[20:]], [1, 3], length=SIZES["train"])
    names = jobs.follow_recipe(
        "transformers", model=model, args=args, train=source, checkpoint=checkpoint
    )
    evaluation = names["trainer"].predict(names["validation"])
    return model.weights(), evaluation.predictions.tolist()


def test_each_record_comes_once_and_a_resume_equals_the_unbroken_run():
    unbroken = on_ranks(train, "unbroken")
    jobs.assert_whole_epochs(steps_of("unbroken"), 3)
    assert [predictions for _, predictions in unbroken] == [list(range(SIZES["validation"]))] * 2
    for step in (3, 4, 9):
        assert on_ranks(train, f"from-{step}", f"unbroken/checkpoint-{step}") == unbroken
        assert notes(f"from-{step}") == [own[step:] for own in notes("unbroken")]


def test_a_mix_resumes_with_accumulated_gradients():
    unbroken = on_ranks(train, "unbroken", None, 3, True)
    # An epoch has an update of three batches, and then one of one.
    assert on_ranks(train, "resumed", "unbroken/checkpoint-3", 3, True) == unbroken
    assert notes("resumed") == [own[7:] for own in notes("unbroken")]


def train_without_the_recipe():
    def make(kind, run, **options):
        collator = functools.partial(collate, **options)
        args, source = arguments(run, num_train_epochs=1), jobs.dataset("train")
        return kind(jobs.Model(run), args, data_collator=collator, train_dataset=source)

    class NotResuming(Trainer):
        def get_train_dataloader(self):
            return DataLoader(self.train_dataset, 8, jagged=True)

    make(Trainer, "plain", jagged=True).train()
    with pytest.raises(TypeError, match="resume with state_dict"):
        make(NotResuming, "resumed").train("plain/checkpoint-1")
    with pytest.raises(TypeError, match="row_splits"):
        make(Trainer, "pairs").train()


def test_what_goes_wrong_without_the_recipe():
    on_ranks(train_without_the_recipe)
    seen = flat(steps_of("plain"))
    assert (len(set(seen)), len(seen)) == (SIZES["train"], 16 * jobs.STEPS)

    with tfrio.ExampleWriter("labels.tfrecord") as writer:
        writer.write({"label": 3})
    labelled = TFRecordDataset("labels.tfrecord", {"label": tfrio.FixedLenFeature([], np.int64)})
    with pytest.raises(TypeError, match="unsized"):
        transformers.default_data_collator([labelled[0]])
