import pytest

try:
    import torch
except ImportError:
    collect_ignore_glob = ["*.py"]


@pytest.fixture(autouse=True)
def seeded_and_single_threaded():
    torch.manual_seed(0)
    torch.set_num_threads(1)
