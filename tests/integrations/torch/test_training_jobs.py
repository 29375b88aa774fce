"""Whole programs: the examples under torchrun, JAX and Keras, and the order of imports."""

import os
import re
import runpy
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import torch

from support.training import write_ids

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def torchrun(folder, checkpoint, epochs):
    """Two ranks that meet through files and talk over loopback, so no other port is opened."""
    meeting = folder / uuid.uuid4().hex
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    launcher += [f"--rdzv-endpoint={meeting}.agent", f"--log-dir={meeting}.logs"]
    script = [EXAMPLES / "train_ddp.py", folder / "data", "--checkpoint", folder / checkpoint]
    environment = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        [*launcher, *script, f"--epochs={epochs}", f"--init-method=file://{meeting}.ranks"],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(job):
    try:
        return job.communicate(timeout=200)[0]
    finally:
        job.terminate()


def test_a_ddp_job_killed_in_mid_epoch_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    runpy.run_path(str(EXAMPLES / "train_ddp.py"))["make_data"](tmp_path / "data")
    job = torchrun(tmp_path, "broken.pt", epochs=1000)
    for line in job.stdout:
        if found := re.search(r"rank 0 is process (\d+)", line):
            rank_0 = int(found[1])
        if "saved: epoch 1" in line:
            os.kill(rank_0, signal.SIGKILL)
            break
    output = finish(job)
    assert "SIGKILL" in output, output
    saved = torch.load(tmp_path / "broken.pt")["loader"]
    assert saved["position"] in range(2400, 10_001, 2400)  # 60 steps of 20 records on 2 ranks

    epochs = saved["epoch"] + 2
    output = finish(torchrun(tmp_path, "broken.pt", epochs))
    assert f"resumed: epoch {saved['epoch']}, position {saved['position']}" in output, output
    output = finish(torchrun(tmp_path, "unbroken.pt", epochs))
    assert f"finished: epoch {epochs}" in output, output
    unbroken, resumed = (torch.load(tmp_path / name) for name in ("unbroken.pt", "broken.pt"))
    assert resumed["loader"] == unbroken["loader"]
    torch.testing.assert_close(resumed["model"], unbroken["model"], rtol=0, atol=0)


def test_the_conv2d_example_learns(capsys):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # OpenMP's threads would spin on a busy machine.
    try:
        runpy.run_path(str(EXAMPLES / "sparse_conv2d.py"), run_name="__main__")
    finally:
        torch.set_num_threads(threads)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < losses[0] / 4


INTERRUPTED = """
import multiprocessing, signal, time, tfrio.torch

signal.signal(signal.SIGINT, signal.default_int_handler)
loader = tfrio.torch.DataLoader(range(64), 4, repeat=True, num_workers=2, persistent_workers=True)
try:
    for step, batch in enumerate(loader):
        if step == 5:
            print("running", flush=True)
            while True:
                time.sleep(0.01)
except KeyboardInterrupt:
    for worker in multiprocessing.active_children():
        worker.join()
live = iter(loader)
print(next(live).tolist())
"""


def test_after_ctrl_c_workers_start_again_and_exit_with_a_live_iterator_is_clean():
    command = [sys.executable, "-W", "ignore", "-c", INTERRUPTED]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as job:
        assert job.stdout.readline() == "running\n"
        os.killpg(job.pid, signal.SIGINT)  # As a terminal does: the workers get it too.
        assert finish(job) == "[0, 1, 2, 3]\n"
    assert job.returncode == 0


def run_python(code, folder, **environment):
    write_ids(folder, 25, 35)
    done = subprocess.run(
        [sys.executable, "-c", code, folder],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


FIT = """
import sys, jax, keras, numpy as np, tfrio

features = {"x": tfrio.FixedLenFeature([2], np.float32), "id": tfrio.FixedLenFeature([], np.int64)}
reader = tfrio.ExampleReader(sys.argv[1], features)

def make(**options):
    pair = lambda batch: (batch["x"] / 60, batch["id"].astype(np.float32) / 60)
    return tfrio.Loader(reader, 8, shuffle=True, transform=pair, **options)

gradient = jax.jit(jax.grad(lambda weights, x, y: ((x @ weights - y) ** 2).mean()))
weights, loader = np.zeros(2, np.float32), make(drop_last=True)
for _ in range(5):
    for x, y in loader:
        weights -= 0.5 * gradient(weights, x, y)
print(np.allclose(weights, [0.5, -0.5], atol=1e-3))

seen = []
def loss(y, predicted):
    jax.debug.callback(lambda y: seen.append(np.asarray(y).ravel().tolist()), y, ordered=True)
    return keras.losses.mean_squared_error(y, predicted)

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.2), loss)
loader = make(repeat=True)
fit = model.fit(iter(loader), steps_per_epoch=len(loader), epochs=3, shuffle=False, verbose=0)
jax.effects_barrier()
loader = make()
print(seen == [y.tolist() for _ in range(3) for _, y in loader])
print(fit.history["loss"][-1] < fit.history["loss"][0] / 4)
"""


def test_jax_learns_and_keras_fits_on_exactly_the_loaders_batches(tmp_path):
    environment = {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "KERAS_HOME": str(tmp_path)}
    assert run_python(FIT, tmp_path / "data", **environment) == ["True"] * 3
