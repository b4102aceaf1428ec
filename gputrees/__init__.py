"""Decision trees and tree ensembles that give one model, bit for bit, on CPU and GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from gputrees.public import *  # noqa: F403
else:  # scikit-learn and Numba are slow to import, and `gputrees --help` needs neither

    def __getattr__(name: str) -> Any:
        if name != "__all__" and (name.startswith("_") or name not in __getattr__("__all__")):
            raise AttributeError(f"module 'gputrees' has no attribute {name!r}")
        return getattr(import_module("gputrees.public"), name)

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
