"""Who may vouch for a commit, and how a runner's report becomes a record."""

from collections.abc import Sequence

from onceward.callers import Caller
from onceward.fsm.errors import UsageError
from onceward.fsm.journal.evidence import Evidence
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import FORMAT
from onceward.fsm.values import encode
from onceward.operations.evidence import INVOCATION_BYTES_MAX, EvidenceView, Report, view
from onceward.operations.gate.credentials import scrub
from onceward.providers.git.remotes import check_repository_name


def require_attester(caller: Caller, repository: str) -> None:
    caller.require("record evidence", "runner", "approver")
    if not caller.covers(check_repository_name(repository)):
        message = f"The grant of {caller.name} does not cover {repository}. Ask for one that does."
        raise UsageError("not_permitted", message)


def require_small(command: Sequence[str], environment: dict[str, str]) -> None:
    if len(encode((command, environment))) > INVOCATION_BYTES_MAX:
        message = f"The command and its environment are over {INVOCATION_BYTES_MAX:,} bytes. Commit it as a script."
        raise UsageError("too_large", message)


def record(ledger: Ledger, caller: Caller, report: Report, credentials: Sequence[str]) -> EvidenceView:
    """`credentials` are the journal's side's own, which a runner elsewhere could not know to scrub."""
    require_attester(caller, report.repository)
    require_small(report.command, report.environment)
    if caller.grant and (lapse := ledger.grants.get(caller.grant.id).lapse(ledger.now)):
        raise UsageError("not_permitted", f"The grant of {caller.name} {lapse}. Ask for a new one.")
    evidence = Evidence(
        format=FORMAT,
        name=report.name,
        commit=report.commit,
        tree=report.tree,
        command=tuple(scrub(word, credentials) for word in report.command),
        environment={name: scrub(value, credentials) for name, value in report.environment.items()},
        exit_code=report.exit_code,
        output=scrub(report.output, credentials),
        output_omitted_bytes=report.output_omitted_bytes,
        duration_s=report.duration_s,
        at=ledger.now,
        runner=caller.name,
        grant=caller.grant_id,
    )
    ledger.evidence.add(report.repository, evidence)
    return view(report.repository, evidence)
