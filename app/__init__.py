"""Approved, at-most-once, verified delivery to Gitea."""

lazy from onceward.checks import Check
lazy from onceward.fsm.errors import JournalError, OncewardError, UsageError
lazy from onceward.fsm.findings import Finding
lazy from onceward.fsm.states import Effect, State
lazy from onceward.library import Onceward
lazy from onceward.operations.evidence import EvidenceView
lazy from onceward.results import OperationView, Preview, Progress, Result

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
