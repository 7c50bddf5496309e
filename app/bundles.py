"""`replay`: checking a bundle offline, with the same machines and verifiers that made it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from onceward import bundle_format, results
from onceward.bundle_format import BundledOperation, BundledRun, Content, Unsound
from onceward.fsm.actions import FINDINGS_KEPT_MAX
from onceward.fsm.approvals import approval_digest
from onceward.fsm.entries import COORDINATOR_VERSION, Entry, Receipt, Transition, receipt
from onceward.fsm.errors import UsageError
from onceward.fsm.findings import Finding
from onceward.fsm.journal.history import first_break
from onceward.fsm.machine import Machine
from onceward.fsm.records import FORMAT
from onceward.fsm.states import OUTCOMES, Effect, State
from onceward.fsm.values import sha256
from onceward.operations import evidence
from onceward.operations.evidence import EvidenceView
from onceward.operations.registry import OPERATIONS
from onceward.results import OperationView


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    """`ok` says that the bundle is sound, not that its operations succeeded or its commands passed."""

    ok: bool
    problems: tuple[str, ...] = ()
    operations: tuple[OperationView, ...] = ()
    evidence: tuple[EvidenceView, ...] = ()
    verifiers_run: tuple[str, ...] = ()  # The ids of the operations whose verifier ran again, and agreed.
    notices: tuple[str, ...] = ()  # What the bundle lacks, and so could not be checked.
    sha256: str | None = None  # Of the file. A bundle is not signed, so keep this where its maker cannot change it.


def replay(path: str | Path) -> Replay:
    """Raises `UsageError` only if the file cannot be read."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(bundle_format.BUNDLE_BYTES_MAX + 1)
    except OSError as error:
        raise UsageError("file_unreadable", f"{path} cannot be read: {error.strerror}. Check the path.") from None
    try:
        return _replay(bundle_format.read(data), sha256(data))
    except Unsound as unsound:
        return Replay(ok=False, problems=(str(unsound),))
    except Exception as error:  # Anyone can seal anything, and machines and verifiers assume records of our making.
        problem = f"The bundle holds a record that Onceward cannot have made ({type(error).__name__})."
        return Replay(ok=False, problems=(problem,))


def _replay(content: Content, digest: str) -> Replay:
    records = [each.record for each in content.operations]
    problems, verifiers_run = list(_problems_of_whole(content)), []
    for bundled in content.operations:
        try:
            _check_history(bundled)
            if _check_attempt(bundled, content.evidence):
                verifiers_run.append(bundled.record.id)
        except Unsound as unsound:
            problems.append(f"Operation {bundled.record.id!a}: {unsound}.")
    return Replay(
        ok=not problems,
        problems=tuple(problems),
        operations=tuple(msgspec.structs.replace(results.view(each), next=None) for each in records),
        evidence=tuple(evidence.view(each.repository, each.run) for each in content.evidence),
        verifiers_run=tuple(verifiers_run),
        notices=tuple(_notices(content)),
        sha256=digest,
    )


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise Unsound(problem)


def _problems_of_whole(content: Content) -> Iterator[str]:
    records = [each.record for each in content.operations]
    if not records and not content.evidence:
        yield "The bundle holds nothing."
    before = [None, *(each.id for each in records)]
    if any((each.delivery, each.after) != (records[0].id, id) for each, id in zip(records, before, strict=False)):
        yield "The operations are not one delivery, in order from its first."
    if any(each.run.format != FORMAT for each in content.evidence):
        yield "An evidence record has another format. Upgrade Onceward."
    commits = {each.proposal.commit for each in records if each.proposal}
    if records and any(each.run.commit not in commits for each in content.evidence):
        yield "An evidence record is for a commit that no operation names."


def _check_history(bundled: BundledOperation) -> None:
    operation = bundled.record
    _require(operation.format == FORMAT and operation.kind in OPERATIONS, "its format or kind needs a newer Onceward")
    position = first_break(operation, bundled.history)
    _require(position is None, f"its chain breaks at entry {position}")
    machine = OPERATIONS[operation.kind].machine
    name = f"{machine.name}/{machine.version}"
    known = {f"{machine.name}/{version + 1}" for version in range(machine.version)}
    entries: list[Entry] = [msgspec.json.decode(link.text, type=Entry) for link in bundled.history]
    state, attempts, receipt_is_due = State.SUBMITTED, 0, False
    for position, entry in enumerate(entries):
        is_known = entry.format == FORMAT and entry.coordinator <= COORDINATOR_VERSION and entry.machine in known
        _require(is_known, f"entry {position} needs a newer Onceward")
        _require(entry.operation == operation.id, f"entry {position} is another operation's")
        _require(isinstance(entry, Receipt) == receipt_is_due, f"a receipt is missing or surplus at entry {position}")
        if isinstance(entry, Receipt):
            _require(entry.state is state, f"the receipt at entry {position} is for another state")
        else:
            _require(entry.source is state and _is_a_row(machine, entry), f"entry {position} is no row of {name}")
            state = entry.target
            attempts += state is State.ATTEMPT_CONSUMED
        receipt_is_due = isinstance(entry, Transition) and state in OUTCOMES
    _require(state is operation.state, "its state is not the one that its history ends in")
    _require(attempts == (operation.attempt is not None), "its attempt is not the one in its history")
    if state in OUTCOMES:
        due = msgspec.structs.replace(receipt(operation, entries[-1].machine), coordinator=entries[-1].coordinator)
        _require(entries[-1] == due, "its record disagrees with its receipt")


def _is_a_row(machine: Machine, step: Transition) -> bool:
    """Whether the table, given the recorded result of each guard, leads where the step went."""
    is_older = step.machine != f"{machine.name}/{machine.version}"  # Then it has no result for guards added since.
    rows = (row for row in machine.rows if (row.source, row.trigger) == (step.source, step.trigger))
    taken = next((row for row in rows if all(step.guards.get(guard.name, is_older) for guard in row.guards)), None)
    return taken is not None and taken.target is step.target


def _check_attempt(bundled: BundledOperation, runs: Sequence[BundledRun]) -> bool:
    """Returns whether the verifier could be run."""
    operation, documents = bundled.record, bundled.documents
    if (attempt := operation.attempt) is None:
        _require(not documents, "it has content, although it was never attempted")
        return False
    approved = operation.approval is not None and operation.approval.digest == approval_digest(operation)
    _require(approved and attempt.intent_digest == operation.proposed.intent_digest, "what it sent was not approved")
    _require(all(sha256(bytes(data)) == digest for digest, data in documents.items()), "its content was changed")
    needed = {attempt.intent_digest, attempt.before_digest, attempt.after_digest} - {None}
    _require(needed <= {*documents, *bundled.missing}, "its intent or a snapshot is missing, with no reason given")
    if attempt.intent_digest not in documents:
        return False
    definition = OPERATIONS[operation.kind]
    intent = msgspec.json.decode(documents[attempt.intent_digest], type=definition.intent_type)
    passed = {each.run.name for each in runs if (each.run.commit, each.run.exit_code) == (operation.proposed.commit, 0)}
    _require(passed.issuperset(intent.binding.evidence), "a passing run that it relied on is missing")
    # After a readback that failed, the stored snapshot is an older one than the outcome is about.
    if attempt.after_digest is None or operation.effect is Effect.UNKNOWN:
        _require(operation.state is not State.VERIFIED, "it is verified without a readback")
        return False
    if not needed <= documents.keys():
        return False
    before, after = (
        msgspec.json.decode(documents[digest], type=definition.snapshot_type)
        for digest in (attempt.before_digest, attempt.after_digest)
    )
    verdict = definition.verify(intent, before, after)
    verifies = attempt.outcome != "not_sent" and all(each.severity == "note" for each in verdict)
    agrees = verifies == (operation.state is State.VERIFIED)
    same = _without_words(verdict[:FINDINGS_KEPT_MAX]) == _without_words(operation.verdict)
    _require(agrees and same, "its verifier disagrees with its outcome")
    return True


def _without_words(findings: Sequence[Finding]) -> list[tuple[str, str]]:
    return [(each.severity, each.name) for each in findings]


def _notices(content: Content) -> Iterator[str]:
    for bundled in content.operations:
        for reason in sorted(set(bundled.missing.values())):
            yield f"Operation {bundled.record.id!a} lacks its intent or a snapshot ({reason}), so less was checked."
    if pruned := sum(each.run.output is None for each in content.evidence):
        yield f"Runs whose output was pruned: {pruned}."
