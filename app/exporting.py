"""Taking a delivery, or a commit's evidence, out of the journal as a bundle."""

import re
from collections.abc import Iterable, Sequence

import msgspec

from onceward import bundle_format
from onceward.bundle_format import Absence, BundledOperation, BundledRun, Content
from onceward.callers import Caller
from onceward.engine import stored
from onceward.fsm.errors import UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import damaged
from onceward.fsm.records import Operation
from onceward.fsm.values import sha256
from onceward.operations.gate.credentials import scrub
from onceward.operations.registry import OPERATIONS


def export(ledger: Ledger, caller: Caller, id: str, credentials: Sequence[str]) -> bytes:
    """`id` is an operation's, or a commit's in full."""
    if re.fullmatch(r"[0-9a-f]{40}", id):
        delivery = []
        subjects = [(repository, id) for repository in ledger.evidence.repositories(id) if caller.covers(repository)]
        if not subjects:
            raise UsageError("unknown_id", f"Commit {id[:10]} has no evidence. Record some: onceward evidence run")
    else:
        delivery = stored.delivery_of(ledger, caller, id)
        subjects = sorted({subject for operation in delivery for subject in _subjects(ledger, operation)})
    runs = (BundledRun(name, run) for name, commit in subjects for run in ledger.evidence.runs(name, commit))
    content = Content(
        exported_at=ledger.now,
        exported_by=caller.name,
        operations=tuple(_bundled(ledger, operation, credentials) for operation in delivery),
        evidence=tuple(runs),
    )
    return bundle_format.write(content)


def _subjects(ledger: Ledger, operation: Operation) -> Iterable[tuple[str, str]]:
    """Where its guards look for evidence."""
    if (proposal := operation.proposal) is None:
        return ()
    names = [proposal.repository, proposal.head_repository]
    if stored.optional_payload(ledger, operation):
        names.append(stored.intent(ledger, operation, OPERATIONS[operation.kind].intent_type).binding.home.name)
    return ((name.lower(), proposal.commit) for name in names if name)


def _bundled(ledger: Ledger, operation: Operation, credentials: Sequence[str]) -> BundledOperation:
    documents: dict[str, msgspec.Raw] = {}
    missing: dict[str, Absence] = {}
    if attempt := operation.attempt:
        held = ledger.snapshots.of(operation.id)
        if payload := stored.optional_payload(ledger, operation):
            held[attempt.intent_digest] = bytes(payload.intent)
        for digest in filter(None, {attempt.intent_digest, attempt.before_digest, attempt.after_digest, *held}):
            if digest not in held:
                missing[digest] = "pruned"
            elif sha256(held[digest]) != digest:
                raise damaged(f"stored content of operation {operation.id} was changed")
            # A snapshot holds what others wrote on the forge. Scrubbed, it would no longer match its digest.
            elif scrub(text := held[digest].decode(), credentials) != text:
                missing[digest] = "holds a credential"
            else:
                documents[digest] = msgspec.Raw(held[digest])
    history = tuple(ledger.history.links(operation))
    return BundledOperation(record=operation, history=history, documents=documents, missing=missing)
