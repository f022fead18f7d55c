"""A model gives the same answers on a GPU as on a CPU."""

import numpy as np
import pandas as pd
import pytest
import torch

import lm_zoo
from tests.helpers import LANGUAGE_MODELS, WORKLOADS, needs_cuda

pytestmark = needs_cuda
TEXTS = ["the cat sees a bird", "a dog", "the old house near the small green tree great"]
PROTEINS = ["MKVLA", "MACDEFGHIKLMNPQRSTVWY" * 4]


@pytest.mark.parametrize("workload", WORKLOADS)
def test_every_verb_agrees_on_a_gpu(workload, trained, monkeypatch):
    cpu, gpu = (
        lm_zoo.load(trained(workload, "trainer.cuda_graphs=auto").path, device=device) for device in ("cpu", "cuda")
    )
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)  # as in a new process
    texts = PROTEINS if workload == "reformer" else TEXTS
    np.testing.assert_allclose(gpu.embed(texts), cpu.embed(texts), atol=1e-4)
    assert gpu.eval()["loss"] == pytest.approx(cpu.eval()["loss"], abs=1e-4)
    if workload in LANGUAGE_MODELS:
        pd.testing.assert_frame_equal(gpu.score(texts), cpu.score(texts), rtol=1e-4)
        assert gpu.generate(n=8, max_tokens=40, seed=0) == cpu.generate(n=8, max_tokens=40, seed=0)
    else:
        pd.testing.assert_frame_equal(gpu.predict(texts), cpu.predict(texts), atol=1e-4)
    if "transfer" in gpu.verbs:
        pd.testing.assert_frame_equal(gpu.transfer(texts, "bad"), cpu.transfer(texts, "bad"), atol=1e-4)
