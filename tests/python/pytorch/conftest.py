import gc
import logging

import pytest
import torch


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all that PyTorch has imported.


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call():
    """pytest listens to every logger, and Dynamo would describe each graph to this one."""
    logging.getLogger("torch.__trace").handlers.clear()
    return (yield)


@pytest.fixture(autouse=True)
def seeded_and_single_threaded():
    torch.manual_seed(0)
    torch.set_num_threads(1)
