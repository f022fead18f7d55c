"""CUDA graphs without a GPU: a tape of operators that, like a graph, replays on the same memory and runs no Python."""

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from lm_zoo.inference import decoding
from lm_zoo.training.graphs import Graphs
from lm_zoo.training.hardware import Hardware

aten = torch.ops.aten
# These move values between the host and the device, which a capture forbids.
_FORBIDDEN = (aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal)


def _only_a_view(operator, args, result):
    """Some that are declared as views, such as `contiguous`, copy when they have to."""
    return operator.is_view and all(torch._C._is_alias_of(args[0], part) for part in pytree.tree_leaves(result))


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.just_recorded = [], True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.overloadpacket not in _FORBIDDEN, operator
        assert operator.overloadpacket != aten.lift_fresh or not args[0].ndim, "a tensor made from host values"
        result = operator(*args, **(kwargs or {}))
        if (
            not _only_a_view(operator, args, result)
            and operator.namespace == "aten"
            and torch.Tag.inplace_view not in operator.tags
        ):
            # Detached, so that the tape keeps each tensor's shape as it was and no autograd graph.
            self.calls.append(
                (operator, *pytree.tree_map_only(torch.Tensor, aten.detach, (args, kwargs or {}, result)))
            )
        return result

    def replay(self):
        """Recording a tape also runs it, unlike a graph, so the first replay has nothing left to do."""
        if self.just_recorded:
            self.just_recorded = False
            return
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            for operator, args, kwargs, result in self.calls:
                again = operator(*args, **kwargs)
                for old, new in zip(pytree.tree_leaves(result), pytree.tree_leaves(again), strict=True):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


def use_tapes(monkeypatch):
    """Let the CPU take `trainer.cuda_graphs=true`."""
    choose = Hardware.choose

    def record(graphs, function):
        with Tape() as tape:
            result = function()
        return tape, result

    monkeypatch.setattr(Graphs, "_record", record)
    monkeypatch.setattr(Hardware, "choose", lambda config: choose(config.model_copy(update={"cuda_graphs": False})))
    monkeypatch.setattr(decoding, "replays", lambda module: module.capturable)
