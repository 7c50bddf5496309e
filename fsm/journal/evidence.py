"""Records of commands that Onceward ran on an exact commit."""

from msgspec.structs import replace

from onceward.fsm.journal.store import Sql, decode
from onceward.fsm.values import Private, encode


class Evidence(Private, frozen=True, kw_only=True):
    format: int
    name: str
    commit: str
    tree: str
    command: tuple[str, ...]
    environment: dict[str, str]
    exit_code: int | None  # None if it was stopped at its time limit, and negative if a signal ended it.
    output: str | None  # None once it is pruned.
    output_omitted_bytes: int
    duration_s: float
    at: float
    runner: str
    grant: str | None


class EvidenceLog:
    """Evidence belongs to a commit in a repository, so a runner for one repository cannot vouch in another."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def add(self, repository: str, evidence: Evidence) -> None:
        statement = "INSERT INTO evidence (subject, name, record) VALUES (?, ?, ?)"
        self._sql.run(statement, _subject(repository, evidence.commit), evidence.name, encode(evidence))

    def latest(self, repository: str, commit: str) -> dict[str, Evidence]:
        """The last run under each name: a failure takes back an earlier pass."""
        rows = self._sql.run(
            "SELECT record FROM evidence WHERE serial IN"
            " (SELECT MAX(serial) FROM evidence WHERE subject = ? GROUP BY name) ORDER BY name",
            _subject(repository, commit),
        )
        return {each.name: each for each in (decode(record, Evidence) for (record,) in rows)}

    def runs(self, repository: str, commit: str) -> list[Evidence]:
        """Every run, oldest first."""
        statement = "SELECT record FROM evidence WHERE subject = ? ORDER BY serial"
        return [decode(record, Evidence) for (record,) in self._sql.run(statement, _subject(repository, commit))]

    def repositories(self, commit: str) -> list[str]:
        """Where the commit has evidence. This reads the whole index, so it is not for guards."""
        rows = self._sql.run("SELECT DISTINCT subject FROM evidence WHERE subject LIKE ?", _subject("%", commit))
        return sorted(subject.rpartition("@")[0] for (subject,) in rows)

    def page(self, after_serial: int, limit: int) -> dict[int, Evidence]:
        statement = "SELECT serial, record FROM evidence WHERE serial > ? ORDER BY serial LIMIT ?"
        return {serial: decode(record, Evidence) for serial, record in self._sql.run(statement, after_serial, limit)}

    def delete_output(self, serial: int, evidence: Evidence) -> None:
        self._sql.run("UPDATE evidence SET record = ? WHERE serial = ?", encode(replace(evidence, output=None)), serial)


def _subject(repository: str, commit: str) -> str:
    return f"{repository.lower()}@{commit}"
