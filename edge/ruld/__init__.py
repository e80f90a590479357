"""Remaining useful life for engines, from MQTT sensor streams.

The names of `ruld.api` are here too. They load on first use, so that the commands start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Layout", "Model", "Scores", "UserError", "evaluate", "load_model", "train"]

if TYPE_CHECKING:
    from ruld.api import Layout, Model, Scores, UserError, evaluate, load_model, train
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'ruld' has no attribute {name!r}")
        return getattr(import_module("ruld.api"), name)

    def __dir__():
        return __all__
