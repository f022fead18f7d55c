"""Prints when it was imported, which is just after the model is built, and when the first step began."""

import time
from typing import Any

from lightning import Callback

_IMPORTED = time.time()


class FirstStep(Callback):
    def on_train_batch_start(self, trainer: Any, *arguments: Any) -> None:
        if trainer.global_step == 0:
            print(_IMPORTED, time.time())
