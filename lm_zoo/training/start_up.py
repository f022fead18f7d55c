"""Import torch and Lightning quickly. For the commands only: a program that uses `lm_zoo.load` is left alone."""

import gc
import sys
from typing import Any

# torchmetrics imports these if they are installed, for metrics and plots that lm_zoo does not use.
# That is a third of the time it takes to import Lightning.
_UNUSED_BY_US = ("transformers", "matplotlib", "scipy")


def import_lightning(lean: bool = True) -> None:
    if "lightning" in sys.modules:
        return
    gc.disable()  # the imports make a million objects, none of them garbage
    try:
        if lean:
            _import_torchmetrics_without_extras()
        import lightning  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _import_torchmetrics_without_extras() -> None:
    import lightning_utilities.core.imports

    checks: Any = lightning_utilities.core.imports
    is_installed, is_met = checks.package_available, checks.RequirementCache.__bool__
    checks.package_available = lambda name: name not in _UNUSED_BY_US and is_installed(name)
    checks.RequirementCache.__bool__ = lambda self: not str(self.requirement).startswith(_UNUSED_BY_US) and is_met(self)
    try:
        import torchmetrics  # noqa: F401
    finally:
        checks.package_available, checks.RequirementCache.__bool__ = is_installed, is_met
