"""What must hold in every schedule. The forge's log and the callers' own commands decide, not the engine's records."""

from onceward.fsm.entries import Transition
from onceward.fsm.errors import JournalError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import Operation
from onceward.fsm.states import IN_FLIGHT, OUTCOMES, STOPPED, SUCCEEDED, Effect, State
from onceward.operations.request import Request
from onceward.testing.forge import BOT, ModelForge, Repository, Write
from onceward.testing.simulation.record import Record, Spend

INVARIANTS = {
    "one_write_per_approval": "An approval leads to at most one write.",
    "approved": "Each write has a consent that was not expired, revoked, voided or denied when its attempt was spent.",
    "exact_content": "Each write carries what was asked for, and no push drops commits unasked.",
    "one_at_a_time": "No write goes to a target where an earlier one could still land, unless that was superseded.",
    "no_duplicate": "Without a supersede, no open pull request or comment of ours has a twin.",
    "verified_was_held": "An operation is verified only if the forge held its result.",
    "stopped_wrote_nothing": "What is blocked, denied, unchanged, refused or not sent has not changed the forge.",
    "nothing_lost": "Each operation and each outcome that a caller was told of stays in the journal.",
    "answer_is_kept": "A sender that lives records what it knows of its write, so that no target is held needlessly.",
    "chains_intact": "Each history is an unbroken chain, and a path through the machine to the operation's state.",
    "landed_is_found": "Once faults stop, reconciliation finds each write that landed and still stands.",
    "comes_to_rest": "Once faults stop, no operation stays on its way, no lease stays held and no task runs on.",
    "only_our_errors": "A command raises nothing but OncewardError.",
}
TRUSTED = "robot"  # The worker that has a standing approval.


class Judge:
    def __init__(self, record: Record, forge: ModelForge, home: Repository, approval_life_s: float) -> None:
        self._record, self._forge, self._home, self._approval_life_s = record, forge, home, approval_life_s
        forge.watchers.append(self._look)

    def moved(self, operation: Operation) -> None:
        """Called with each state as it is committed."""
        record = self._record
        if operation.state is State.ATTEMPT_CONSUMED:
            spend = Spend(operation.id, operation.kind, record.requests[operation.id])
            record.spends.setdefault(operation.id, spend)
            record.require(self._has_consent(operation, spend.request), "approved", operation.id)
            self._look()
        elif operation.state is State.VERIFIED:
            record.require(record.spends[operation.id].held, "verified_was_held", operation.id)

    def sending(self, id: str | None, write: Write) -> None:
        """`id` is the last attempt that the sending process spent."""
        record = self._record
        record.require(id, "approved", detail="a write with no attempt")
        if id is None:
            return
        spend = record.spends[id]
        record.require(not spend.writes, "one_write_per_approval", id)
        record.require(write.kind == spend.kind and self._is_as_asked(write, spend.request), "exact_content", id)
        superseded = {each.request.supersedes for each in record.spends.values()}
        for other in record.spends.values():
            # Nobody can tell a write from an equal one that landed first, so `held` frees the target too.
            on_its_way = other is not spend and not other.held and any(each.landed is None for each in other.writes)
            if on_its_way and self._target(other.writes[0]) == self._target(write):
                record.require(superseded & {other.operation, id}, "one_at_a_time", id)
        spend.writes.append(write)

    def at_rest(self, ledger: Ledger, operations: list[Operation]) -> None:
        """Called once faults have stopped, and everything has been reconciled and resumed."""
        record, by_id = self._record, {operation.id: operation for operation in operations}
        record.require(not ledger.leases.held(), "comes_to_rest", detail="a lease is held")
        paths = {operation.id: self._path(ledger, operation) for operation in operations}
        for told in record.reported:
            path = paths.get(told.id or "")
            record.require(path and (told.state in path or told.state not in OUTCOMES), "nothing_lost", told.id)
            if told.state in (State.DENIED, State.UNCHANGED) or told.effect in (Effect.REFUSED, Effect.NOT_SENT):
                self._require_no_change(told.id or "")
        for id, spend in record.spends.items():
            record.require(not spend.writes or (id in by_id and by_id[id].attempt), "nothing_lost", id, "its attempt")
        for operation in operations:
            self._check_outcome(operation, by_id.get(operation.after or ""))

    def _check_outcome(self, operation: Operation, earlier: Operation | None) -> None:
        record, state = self._record, operation.state
        runnable = state in (State.APPROVED, State.PREFLIGHTED) and (earlier is None or earlier.state in SUCCEEDED)
        on_its_way = runnable or state in IN_FLIGHT or state is State.SUBMITTED
        record.require(not on_its_way, "comes_to_rest", operation.id, f"is {state}")
        if state in STOPPED or state is State.UNCHANGED or operation.effect in (Effect.REFUSED, Effect.NOT_SENT):
            self._require_no_change(operation.id)
        spend = record.spends.get(operation.id)
        if spend and spend.answer and operation.unsettled:
            record.require(operation.attempted.outcome == spend.answer, "answer_is_kept", operation.id, spend.answer)
        given_up = operation.superseded_by or operation.abandoned_by
        if spend and not given_up and any(each.landed and self._stands(each) for each in spend.writes):
            found = state is State.VERIFIED or operation.effect is Effect.PRESENT
            record.require(found, "landed_is_found", operation.id, f"is {state}, {operation.effect}")

    def _path(self, ledger: Ledger, operation: Operation) -> list[State]:
        """The states in its history, which is checked on the way."""
        path = [State.SUBMITTED]
        try:
            entries = [link.entry() for link in ledger.history.links(operation)]
        except JournalError:
            entries = []
        for entry in entries:
            if isinstance(entry, Transition):
                self._record.require(entry.source is path[-1], "chains_intact", operation.id)
                self._record.counts[f"row {operation.kind} {entry.source} {entry.trigger} {entry.target}"] += 1
                path.append(entry.target)
        self._record.require(entries and path[-1] is operation.state, "chains_intact", operation.id)
        return path

    def _require_no_change(self, id: str) -> None:
        spend = self._record.spends.get(id)
        self._record.require(not (spend and any(each.landed for each in spend.writes)), "stopped_wrote_nothing", id)

    def _has_consent(self, operation: Operation, request: Request) -> bool:
        record = self._record
        denied = any(told.state is State.DENIED and told.delivery == operation.delivery for told in record.reported)
        if denied or operation.submitter in record.revoked:
            return False
        if operation.submitter == TRUSTED and not _needs_a_person(operation.kind, request):
            return True
        return any(
            consent.subject in (request, operation.delivery)
            and consent.approver not in record.revoked
            and consent.ended_s >= record.voided_s
            and record.clock.elapsed_s() - consent.ended_s <= self._approval_life_s
            for consent in record.consents
        )

    def _is_as_asked(self, write: Write, request: Request) -> bool:
        assert request.worktree is not None
        if write.kind == "push":
            old, commit = write.content["old"], write.content["commit"]
            merged = any(pull.merge_commit and pull.head_commit == old for pull in self._home.pulls)
            may_replace = request.arguments.get("force_with_lease") in (old, "ours") or merged
            keeps_all = old is None or self._forge.graph.descends(commit, old) or may_replace
            return (write.place, commit) == (request.worktree.branch, request.worktree.commit) and keeps_all
        titled = write.kind != "pr" or write.content["title"] == request.arguments["title"]
        return titled and _words(write.kind, request) in write.content["body"]

    def _look(self) -> None:
        record, home = self._record, self._home
        for spend in record.spends.values():
            spend.held = spend.held or self._holds(spend)
        if not any(spend.request.supersedes for spend in record.spends.values()):
            ours = [pull.head for pull in home.pulls if pull.user == BOT and pull.state == "open"]
            ours += [
                _marker(each.on.number, each.body)
                for each in home.events()
                if each.user == BOT and each.type == "comment"
            ]
            record.require(len(ours) == len(set(ours)), "no_duplicate")

    def _holds(self, spend: Spend) -> bool:
        worktree, home = spend.request.worktree, self._home
        assert worktree is not None
        assert worktree.branch is not None
        if spend.kind == "push":
            return home.branches.get(worktree.branch) == worktree.commit
        words = _words(spend.kind, spend.request)
        if spend.kind in ("pr", "pr-body"):
            return any(words in pull.body and (spend.kind == "pr-body" or pull.user == BOT) for pull in home.pulls)
        return any(words in event.body and event.user == BOT for event in home.events())

    def _stands(self, write: Write) -> bool:
        home, body = self._home, write.content.get("body")
        match write.kind:
            case "push":
                return bool(home.branches[str(write.place)] == write.content["commit"])
            case "pr":
                return home.pulls[-1].body == body
            case "pr-body":
                return home.issues[int(write.place)].body == body
            case _:
                return any(each.body == body and write.place in (each.id, each.on.number) for each in home.events())

    def _target(self, write: Write) -> str | int:
        if write.kind == "correction":
            number = next(event.on.number for event in self._home.events() if event.id == write.place)
            return _marker(number, write.content["body"])
        return _marker(int(write.place), write.content["body"]) if write.kind == "comment" else write.place


def _needs_a_person(kind: str, request: Request) -> bool:
    return bool(kind == "correction" or request.supersedes or request.arguments.get("overwrite"))


def _words(kind: str, request: Request) -> str:
    """Each request of a schedule has words of its own, by which its result is known."""
    return str(request.arguments["body" if kind in ("pr", "pr-body") else "note"])


def _marker(number: int, comment: str) -> str:
    return f"{number} {comment.splitlines()[0]}"
