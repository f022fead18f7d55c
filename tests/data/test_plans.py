"""Each token is a target once per epoch, whatever the slicing."""

import functools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from lm_zoo.cli.settings import settings
from lm_zoo.data import plans
from lm_zoo.data.documents import Documents
from lm_zoo.data.plans import LanePlan, RowPlan
from lm_zoo.data.tokenizers import CharTokenizer
from lm_zoo.training.datamodule import DocumentDataModule
from lm_zoo.training.spec import ModelSpec
from lm_zoo.workloads.gated_xl.datamodule import GatedXLDataModule

lengths = st.lists(st.integers(2, 40), min_size=1, max_size=20)


@functools.cache
def spec(batch_size):
    return ModelSpec(
        settings([f"data.batch_size={batch_size}", "data.max_length=8", "model.memory=4"]), CharTokenizer("a")
    )


def numbered(sizes):
    """Every token is its own number, so each can be followed."""
    documents = Documents(np.arange(sum(sizes)), np.cumsum([0, *sizes]), np.full(len(sizes), -1))
    return documents, Counter(set(documents.tokens.tolist()) - set(documents.bounds.tolist()))


@pytest.fixture(scope="module", params=[plans._MOST_SHUFFLED, 3], ids=["small corpus", "as a huge corpus"])
def any_size(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "_MOST_SHUFFLED", request.param)
        yield


def targets(batches):
    return Counter(target for batch in batches for target in batch.targets[batch.weights > 0].tolist())


@pytest.mark.parametrize("kind", [DocumentDataModule, GatedXLDataModule])
@given(sizes=lengths, batch_size=st.sampled_from([1, 3, 7]), slices=st.integers(1, 8), epoch=st.integers(0, 2))
def test_training(any_size, kind, sizes, batch_size, slices, epoch):
    documents, every_target = numbered(sizes)
    datamodule = kind(spec(batch_size), {"train": documents})
    steps, seen = datamodule.plan("main", spec(batch_size).config), Counter()
    for step in range(epoch * steps, (epoch + 1) * steps):
        (whole,) = datamodule.micro_batches(step, 1, range(1))
        sliced = targets(micro.batch for micro in datamodule.micro_batches(step, slices, range(slices)))
        assert sliced == targets([whole.batch])
        assert whole.totals["loss"] == sliced.total()
        seen += sliced
    assert seen == every_target


@pytest.mark.parametrize("kind", [DocumentDataModule, GatedXLDataModule])
@given(sizes=st.lists(st.integers(2, 3000), min_size=1, max_size=5), ranks=st.integers(1, 4))
def test_evaluation(kind, sizes, ranks):
    documents, every_target = numbered(sizes)
    shards = [list(kind(spec(3)).evaluation_batches(documents, True, rank, ranks)) for rank in range(ranks)]
    assert len({len(shard) for shard in shards}) == 1
    assert targets(batch for shard in shards for batch in shard) == every_target


@given(sizes=lengths)
def test_a_segment_comes_with_the_tokens_that_it_mixes_in(sizes):
    datamodule = GatedXLDataModule(spec(3), {"train": numbered(sizes)[0]})
    for step in range(datamodule.plan("main", spec(3).config)):
        batch = next(datamodule.micro_batches(step, 1, range(1))).batch
        for back in range(5):
            seen = (batch.history >= back) & (batch.weights > 0)
            assert (batch.tokens[:, 4 - back : 12 - back] == batch.targets - 1 - back)[seen].all()


@given(sizes=lengths, seed=st.integers(0, 9))
def test_a_lane_remembers_only_its_own_document(any_size, sizes, seed):
    documents, _ = numbered(sizes)
    plan = LanePlan(documents, 3, 4, seed)
    steps = [plan.segments(step) for step in range(plan.steps_per_epoch)]
    index, history, real = (np.hstack([getattr(step, name) for step in steps]) for name in ("index", "history", "real"))
    for lane, place in zip(*real.nonzero(), strict=True):
        token, back = index[lane, place], history[lane, place]
        start = documents.bounds[np.searchsorted(documents.bounds, token, "right") - 1]
        assert back == min(place, token - start)
        assert index[lane, place - back : place + 1].tolist() == list(range(token - back, token + 1))


def test_a_million_rows_are_each_seen_once_and_mixed_as_by_a_shuffle():
    count = 1_000_003
    first, second = (RowPlan(count, count, seed=0).rows(epoch) for epoch in (0, 1))
    assert np.array_equal(np.sort(first), np.arange(count))
    pairs = [(first, np.arange(count)), (first, second), *((first, np.roll(first, lag)) for lag in (1, 2, 1001))]
    for one, other in pairs:
        cells = np.histogram2d(one, other, 30)[0]
        assert chisquare(cells.ravel(), ddof=2 * 29).pvalue > 1e-3


@pytest.mark.parametrize("kind", [DocumentDataModule, GatedXLDataModule])
def test_a_huge_text_is_planned_without_listing_its_windows(kind):
    size = 10**11
    tokens = np.broadcast_to(np.uint16(4), size)
    datamodule = kind(spec(3), {"train": Documents(tokens, np.array([0, size]), np.array([-1]))})
    assert datamodule.plan("main", spec(3).config) == -(-(size - 1) // (3 * 8))
