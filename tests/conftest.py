import importlib
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from linfast._kernels import kernels, machine

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(params=machine.supported_builds())
def build(request, monkeypatch):
    """Run the test once on each CPU build that this machine supports."""
    module = importlib.import_module(f"linfast._kernels.{request.param}")
    for name, value in list(vars(module).items()):
        if callable(value) and not name.startswith("_") and name not in ("Answer", "Curvature", "Link", "Loss"):
            monkeypatch.setattr(kernels, name, value)


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("LINFAST_TEST_DATA"):
        pytest.skip("LINFAST_TEST_DATA does not name the folder of public data sets")
    return Path(os.environ["LINFAST_TEST_DATA"])


@pytest.fixture(scope="session")
def hard_cases(public_data):
    """The module of inputs that trip other libraries, which is kept beside the public data."""
    path = public_data.parent / "hard_cases.py"
    if not path.exists():
        pytest.skip(f"{path} does not exist")
    spec = importlib.util.spec_from_file_location("hard_cases", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def microchips(public_data):
    table = np.loadtxt(public_data / "course/microchip_tests.txt", delimiter=",")
    return table[:, :2], table[:, 2].astype(int)
