"""What a runner reports of a command, and what callers see of it. Who ran it and when is not the runner's to say."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec

from onceward.fsm.journal.evidence import Evidence
from onceward.fsm.values import Private
from onceward.operations.request import EvidenceName, Oid

TIMEOUT_S = 3600.0
TIMEOUT_S_MAX = 7 * 86400
OUTPUT_END_BYTES = 64 * 1024  # This much of the start is kept, and this much of the end.
INVOCATION_BYTES_MAX = 256 * 1024  # The command and its environment together.

Command = Annotated[tuple[Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]*\Z")], ...], msgspec.Meta(min_length=1)]


class Assignment(Private, frozen=True, kw_only=True):
    """What a runner is asked to do."""

    name: EvidenceName
    command: Command
    timeout: Annotated[float, msgspec.Meta(gt=0, le=TIMEOUT_S_MAX)]
    env: tuple[Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]*\Z")], ...]


class Report(Private, frozen=True, kw_only=True):
    name: EvidenceName
    repository: str
    commit: Oid
    tree: Oid
    command: Command
    environment: dict[str, str]
    exit_code: Annotated[int, msgspec.Meta(ge=-255, le=255)] | None
    output: Annotated[str, msgspec.Meta(max_length=3 * OUTPUT_END_BYTES)]
    output_omitted_bytes: Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
    duration_s: Annotated[float, msgspec.Meta(ge=0)]


class EvidenceView(msgspec.Struct, frozen=True, kw_only=True):
    """The public side of a run. Its command, environment and output are only in a bundle."""

    name: str
    repository: str
    commit: str
    tree: str
    exit_code: int | None  # None if it was stopped at its time limit, and negative if a signal ended it.
    passed: bool
    timed_out: bool
    duration_s: float
    output_omitted_bytes: int
    runner: str
    recorded_at: datetime
    notices: tuple[str, ...] = ()


def view(repository: str, evidence: Evidence) -> EvidenceView:
    return EvidenceView(
        name=evidence.name,
        repository=repository,
        commit=evidence.commit,
        tree=evidence.tree,
        exit_code=evidence.exit_code,
        passed=evidence.exit_code == 0,
        timed_out=evidence.exit_code is None,
        duration_s=evidence.duration_s,
        output_omitted_bytes=evidence.output_omitted_bytes,
        runner=evidence.runner,
        recorded_at=datetime.fromtimestamp(evidence.at, UTC),
    )
