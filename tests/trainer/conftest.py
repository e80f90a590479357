import pytest
import torch

from tests.support.pumps import pump_fleet

torch.set_num_threads(1)  # tests run side by side


@pytest.fixture(scope="session")
def pumps():
    return pump_fleet(30)
