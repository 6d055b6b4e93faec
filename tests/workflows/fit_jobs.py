"""Small packed screens, and commands run on them in processes of their own."""

import os
import socket
import subprocess
import sys

import torchdemeter as td

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}


def write_screens(folder, shape="medium", **options):
    """Returns the arguments of `td.fit` for them."""
    truth = td.simulate(shape, **({"genes": 120, "lines": 7} | options))
    td.pack(truth.fold_changes, targets=truth.targets, out=folder / "screens.h5")
    inputs = {"screens": str(folder / "screens.h5")}
    for kind in ("positive", "negative"):
        inputs[kind] = str(folder / f"{kind}.csv")
        (folder / f"{kind}.csv").write_text("\n".join(getattr(truth, kind)))
    return inputs


def fit_words(inputs, out, *more):
    controls = ["--positive", inputs["positive"], "--negative", inputs["negative"]]
    return ["fit", inputs["screens"], *controls, "--out", str(out), *map(str, more)]


def python(*words, **environment):
    command = [sys.executable, *map(str, words)]
    return subprocess.Popen(
        command, env=ONE_THREAD | environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def finish(process):
    """Returns the exit status, and all that was printed."""
    try:
        output = process.communicate(timeout=240)
    finally:
        process.kill()
    return process.returncode, "".join(output)


def ranks(count, *words, environments=None):
    """Run one command as several ranks on the loopback interface, with no launcher to tidy up after them."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": str(count)}
    each = enumerate(environments or [{}] * count)
    return [finish(process) for process in [python(*words, RANK=str(rank), **shared, **own) for rank, own in each]]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
