"""Threads, forks and DistributedDataParallel."""

import copy
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from torch import nn

from networks import assert_agree, classifier, conv
from tilefold.torch import convert, optimize

THREADS = """
import os, time, torch, tilefold

def ticks():
    paths = {task: f"/proc/self/task/{task}/schedstat" for task in os.listdir("/proc/self/task")}
    return {task: int(open(path).read().split()[0]) for task, path in paths.items()}

def busy_threads(work):
    time.sleep(0.05)
    before = ticks()
    work()
    time.sleep(0.05)
    return sum(spent - before[task] > 1e6 for task, spent in ticks().items())

layer, x = torch.nn.Conv2d(64, 64, 7).eval(), torch.ones(4, 64, 64, 64)
fast, trainable = tilefold.torch.optimize(layer), tilefold.torch.convert(layer)
for threads in (3, 1, 2):
    torch.set_num_threads(threads)
    x.exp()
    print(busy_threads(lambda: fast(x)), busy_threads(lambda: trainable(x)))
"""


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="no times for threads")
def test_work_runs_on_pytorchs_threads():
    """A thread of our own would be missing from `before`. Waiting threads must not spin here."""
    environment = {**os.environ, "OMP_WAIT_POLICY": "passive"}
    output = subprocess.check_output([sys.executable, "-c", THREADS], env=environment, text=True)
    assert output.splitlines() == ["3 3", "1 1", "2 2"]


def test_many_callers_and_thread_counts_get_the_same_bits():
    model, images = classifier(), torch.randn(8, 2, 3, 40, 40)
    expected = list(map(optimize(model), images))
    torch.set_num_threads(2)
    with ThreadPoolExecutor(4) as pool:
        assert_agree(list(pool.map(optimize(model), images)), expected, 0)


class Features(torch.utils.data.Dataset):
    def __init__(self):
        self.models = optimize(classifier()), convert(classifier())

    def __len__(self):
        return 4

    @torch.no_grad()
    def __getitem__(self, index):
        return [model(torch.full((2, 3, 64, 64), float(index))) for model in self.models]


@pytest.mark.filterwarnings("ignore:.*(use of fork|worker processes)")
def test_data_loader_workers_that_fork():
    torch.set_num_threads(2)
    data = Features()
    expected = [data[index] for index in range(len(data))]
    loader = torch.utils.data.DataLoader(
        data, batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert_agree(list(loader), expected, 0)


def gradients(model, x):
    model(x).square().mean().backward()
    return [parameter.grad for parameter in model.parameters()]


def gradients_of_rank(rank, store, model, x):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", store.as_uri(), timedelta(seconds=120), 2, rank)
    found = gradients(nn.parallel.DistributedDataParallel(copy.deepcopy(model)), x.chunk(2)[rank])
    torch.distributed.destroy_process_group()
    return [gradient.numpy() for gradient in found]


def test_two_ranks_have_the_gradients_of_one_process(tmp_path):
    model = nn.Sequential(conv(3), nn.ReLU(), nn.LocalResponseNorm(3), nn.ConvTranspose2d(8, 2, 2))
    ours, x = convert(copy.deepcopy(model)), torch.randn(4, 3, 10, 10)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tilefold.torch", "torch._dynamo"])  # Imported once for both.
    with ProcessPoolExecutor(2, context) as pool:
        jobs = [
            pool.submit(gradients_of_rank, rank, tmp_path / "store", ours, x) for rank in (0, 1)
        ]
        first, second = ([torch.from_numpy(array) for array in job.result()] for job in jobs)
    assert_agree(first, second, 0)
    assert_agree(first, gradients(ours, x))
    assert_agree(first, gradients(model, x))
