import random

import pytest
import torch
from support import DEVICES, GPUS, PLACE_PAIRS, on_places

import torch_blit as blit
from torch_blit._tuning import tuned


def pytest_runtest_setup(item):
    if item.get_closest_marker("two_gpus") and GPUS < 2:
        pytest.skip("needs two GPUs, or the double")


@pytest.fixture(params=[on_places(device) for device in DEVICES])
def device(request):
    return request.param


@pytest.fixture(params=[on_places(*pair) for pair in PLACE_PAIRS])
def places(request):
    """Where the destination and the source are."""
    return request.param


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that each parameter gets cases of its own."""
    return random.Random(request.node.name)


@pytest.fixture
def set_threads():
    """Sets the transfer threads for one test. PyTorch's own are restored too."""
    transfer, openmp = blit.get_transfer_threads(), torch.get_num_threads()
    yield blit.set_transfer_threads
    blit.set_transfer_threads(transfer)
    torch.set_num_threads(openmp)


@pytest.fixture(autouse=True, scope="session")
def _without_history():
    """A kernel or a route that depended on earlier calls would be tested only by chance."""
    with tuned(search_elements=0, crowded_transfers=2**40):
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
