"""The input gate: a deterministic review of text and commits before anyone approves them."""

from onceward.operations.gate.credentials import scrub
from onceward.operations.gate.protected import DEFAULT_PROTECTED_PATHS
from onceward.operations.gate.review import CommitLine, FileLine, Gate, Reviewed

__all__ = ["DEFAULT_PROTECTED_PATHS", "CommitLine", "FileLine", "Gate", "Reviewed", "scrub"]
