import functools
import os

import pytest
import torch
from hypothesis import settings

from lm_zoo.training.graphs import Graphs
from tests import helpers
from tests.tape import use_tapes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Own caches, no network, and one thread, which is the fastest for models this small."""
    os.environ.update(
        LM_ZOO_CACHE=str(tmp_path_factory.mktemp("cache")),
        LM_ZOO_DATA=str(tmp_path_factory.mktemp("downloads")),
        HF_HUB_OFFLINE="1",
        OMP_NUM_THREADS="1",
        PYTHONPATH=os.pathsep.join(filter(None, [str(helpers.ROOT), os.environ.get("PYTHONPATH")])),
    )
    os.environ.pop("LM_ZOO_TRUST", None)
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    helpers.write_data(folder)
    return folder


@pytest.fixture(scope="session")
def tiny(data):
    return lambda workload: helpers.tiny(workload, data)


@pytest.fixture(scope="session")
def trained(tiny, tmp_path_factory):
    """A finished run for each workload and overrides, made once. Tests must not change it."""

    @functools.cache
    def run(workload, *overrides):
        return helpers.train(tmp_path_factory.mktemp(workload) / "run", *tiny(workload), *overrides)

    return run


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=helpers.needs_cuda)])
def graph_device(request, monkeypatch):
    """Where graphs run: on CUDA, or as tapes on the CPU."""
    if request.param == "cpu":
        use_tapes(monkeypatch)
    return request.param


@pytest.fixture
def recordings(monkeypatch):
    """The keys of the functions that were replayed, and not run."""
    keys, run = [], Graphs.run

    def counting(graphs, key, function):
        calls = []
        result = run(graphs, key, lambda: calls.append(key) or function())
        keys.extend([] if calls else [key])
        return result

    monkeypatch.setattr(Graphs, "run", counting)
    return keys
