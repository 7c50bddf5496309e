"""Approved, at-most-once, verified delivery to Gitea."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onceward.checks import Check
    from onceward.fsm.errors import JournalError, OncewardError, UsageError
    from onceward.fsm.findings import Finding
    from onceward.fsm.states import Effect, State
    from onceward.library import Onceward
    from onceward.operations.evidence import EvidenceView
    from onceward.results import OperationView, Preview, Progress, Result

__all__ = [
    "Check",
    "Effect",
    "EvidenceView",
    "Finding",
    "JournalError",
    "Onceward",
    "OncewardError",
    "OperationView",
    "Preview",
    "Progress",
    "Result",
    "State",
    "UsageError",
]

_HOMES = ("fsm.errors", "fsm.findings", "fsm.states", "results", "library")


def __getattr__(name: str) -> object:
    """Import on first use, so that `onceward --help` pays for none of it."""
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := import_module(f"onceward.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'onceward' has no attribute {name!r}")
