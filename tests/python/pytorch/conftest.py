import logging

import pytest
import torch

# pytest listens to every logger, and Dynamo would describe each graph to this one at length.
logging.getLogger("torch.__trace").disabled = True


@pytest.fixture(autouse=True)
def seeded_and_single_threaded():
    torch.manual_seed(0)
    torch.set_num_threads(1)
