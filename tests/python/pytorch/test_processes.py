"""Threads, forks and DistributedDataParallel."""

import copy
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
from torch import nn

from networks import assert_agree, classifier, conv, taken
from tilefold.torch import convert, optimize
from tilefold.torch.capture._capture import Capture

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

# A call must last until each thread has had a turn, even on a busy machine with fewer cores.
layer, x = torch.nn.Conv2d(64, 64, 7).eval(), torch.ones(32, 64, 64, 64)
fast, trainable = tilefold.torch.optimize(layer), tilefold.torch.convert(layer)
for threads in (3, 1, 2):
    torch.set_num_threads(threads)
    x.exp(), fast(x)
    print(busy_threads(lambda: fast(x)), busy_threads(lambda: trainable(x)))
"""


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
        assert_agree(list(pool.map(fast := optimize(model), images)), expected, 0)
    assert len(taken(fast)) == 10


def assert_runs_in_a_child(work):
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_fork_during_a_capture(monkeypatch):
    def take(*args, original=Capture._take):
        if not is_capturing.is_set():
            is_capturing.set()
            time.sleep(0.2)
        original(*args)

    is_capturing, x = threading.Event(), torch.ones(1, 8, 1, 1)
    monkeypatch.setattr(Capture, "_take", take)
    first, second = (optimize(nn.Sequential(conv(), nn.ReLU()).eval()) for _ in range(2))

    def in_the_child():
        for fast in (first, second):
            fast(x)
            assert taken(fast) == ["conv2d + relu"]

    (thread := threading.Thread(target=first, args=(x,))).start()
    assert is_capturing.wait(60)
    assert_runs_in_a_child(in_the_child)
    thread.join()


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_fork_while_guards_are_checked(monkeypatch):
    def size(tensor, *args):
        if threading.current_thread() is thread and not is_checking.is_set():
            is_checking.set()
            time.sleep(0.2)
        return torch._C.TensorBase.size(tensor, *args)

    fast, x = optimize(nn.Sequential(conv()).eval()), torch.ones(2, 8, 3, 3)
    is_checking, thread = threading.Event(), threading.Thread(target=fast, args=(x,))
    fast(x)
    monkeypatch.setattr(torch.Tensor, "size", size)
    thread.start()
    assert is_checking.wait(10)
    assert_runs_in_a_child(lambda: fast(x))
    thread.join()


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
