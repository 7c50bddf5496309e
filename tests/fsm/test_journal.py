"""What every store must do."""

import time

import pytest
from msgspec.structs import replace

from onceward.fsm.entries import receipt
from onceward.fsm.errors import JournalError, UsageError
from onceward.fsm.journal.evidence import Evidence
from onceward.fsm.journal.grants import Grant
from onceward.fsm.journal.journal import Journal
from onceward.fsm.journal.operations import Query
from onceward.fsm.journal.store import TEXT_BYTES_MAX
from onceward.fsm.records import FORMAT, Attempt
from onceward.fsm.states import State
from support.stores import SCOPE, in_processes, insert, open_store, operation, read, run, write

OTHER = replace(SCOPE, agent="other")


def put(ledger):
    ledger.hints.put("name", {"a": "b"})
    return get(ledger)


def get(ledger):
    return ledger.hints.get("name")


@pytest.mark.parametrize(("mode", "kept"), [("write", {"a": "b"}), ("durable", {"a": "b"}), ("rehearsal", {})])
def test_a_transaction_sees_its_writes_and_only_a_rehearsal_drops_them(store, mode, kept):
    assert write(store, put, mode) == {"a": "b"}
    store.close()
    assert read(store, get) == kept


def test_an_exception_undoes_the_whole_transaction(store):
    with pytest.raises(ZeroDivisionError):
        write(store, lambda ledger: put(ledger) and 1 / 0)
    assert read(store, get) == {}


def test_a_read_cannot_write(store):
    with pytest.raises(JournalError, match="read-only"):
        read(store, put)
    assert read(store, get) == {}


def test_a_read_sees_one_snapshot_and_holds_up_no_writer(store, place):
    other = open_store(place)
    assert read(store, lambda ledger: [get(ledger), write(other, put), get(ledger)]) == [{}, {"a": "b"}, {}]
    other.close()


def test_eight_processes_create_one_journal_and_their_writes_never_overlap(place, store):
    def increment(ledger):
        count = int(get(ledger).get("count", 0)) + 1
        time.sleep(0.001)
        ledger.hints.put("name", {"count": str(count)})
        return ledger.now, count

    def work():
        own = open_store(place)
        return [write(own, increment) for _ in range(10)]

    by_time = sorted(each for results in in_processes(8, work) for each in results)
    assert [count for _, count in by_time] == list(range(1, 81))  # So the clock is read under the lock.
    assert run(store, "SELECT version FROM journal_format") == [(FORMAT,)]


async def test_observers_hear_only_of_moves_that_were_kept(store):
    journal, heard = Journal(store), []
    journal.observers.append(heard.append)
    await journal.transact(lambda ledger: ledger.moves.append("rehearsed"), "rehearsal")
    await journal.transact(lambda ledger: ledger.moves.append("kept"), "write")
    await journal.compact()
    await journal.close()
    assert heard == ["kept"]


def test_a_newer_format_is_refused(store):
    run(store, "UPDATE journal_format SET version = ?", FORMAT + 1)
    store.close()
    with pytest.raises(JournalError, match="Upgrade Onceward") as refused:
        read(store, get)
    assert refused.value.code == "journal_newer"


def test_a_foreign_database_is_refused(store):
    run(store, "ALTER TABLE journal_format RENAME TO customers")
    store.close()
    with pytest.raises(JournalError, match="another program's tables"):
        read(store, get)


@pytest.mark.parametrize("value", ["a\0b", "a\udc80", "é" * TEXT_BYTES_MAX, 2**63], ids=["nul", "half", "long", "huge"])
def test_a_value_that_some_store_could_not_hold_is_bad_usage(store, value):
    with pytest.raises(UsageError) as refused:
        read(store, lambda ledger: ledger.operations.find(value))
    assert refused.value.code == "bad_value"


def test_the_longest_text_fits_twice_in_an_index(store):
    text = "".join(operation().id for _ in range(TEXT_BYTES_MAX))[:TEXT_BYTES_MAX]  # Random, so not compressed.
    assert run(store, "INSERT INTO request_keys VALUES (?, ?, '') RETURNING name", text, text[::-1]) == [(text[::-1],)]


@pytest.fixture
def chained(store):
    def append(ledger):
        made = operation()
        for number in range(3):
            made = ledger.history.append(made, receipt(made, f"push/{number}"))
        return made

    return write(store, append)


def test_history_reads_back_in_order(store, chained):
    links = read(store, lambda ledger: ledger.history.links(chained))
    assert [link.entry().machine for link in links] == ["push/0", "push/1", "push/2"]


@pytest.mark.parametrize(
    ("harm", "position"),
    [
        ("UPDATE history SET record = (SELECT record FROM history WHERE sequence = 0) WHERE sequence = 1", 1),
        ("UPDATE history SET hash = 'x' WHERE sequence = 0", 0),
        ("DELETE FROM history WHERE sequence = 1", 1),
        ("DELETE FROM history WHERE sequence = 2", 2),
        ("DELETE FROM history", 0),
    ],
)
def test_changed_or_cut_history_is_noticed(store, chained, harm, position):
    run(store, harm)
    with pytest.raises(JournalError, match=f"breaks at entry {position}"):
        read(store, lambda ledger: ledger.history.links(chained))


def test_an_unreadable_record_is_not_quoted(store):
    (made,) = insert(store, operation())
    run(store, "UPDATE operations SET record = ?", b'{"canary": 1}')
    with pytest.raises(JournalError, match="damaged") as refused:
        read(store, lambda ledger: ledger.operations.get(made.id))
    assert "canary" not in str(refused.value)


@pytest.fixture
def found(store):
    insert(
        store,
        operation(id="a", created_at=10.0, commit="ab" * 20, state=State.VERIFIED, pull=7, approver="grace"),
        operation(id="b", created_at=30.0, commit="abf" + "f" * 37, scope=OTHER, pull=7),
        operation(id="c", created_at=20.0, commit="ac" * 20, state=State.VERIFIED, approver="linus"),
        operation(id="d", created_at=40.0, proposal=None, state=State.BLOCKED),
    )
    return lambda work: "".join(each.id for each in read(store, lambda ledger: work(ledger.operations)))


def test_search_applies_every_filter_and_lists_the_newest_first(found):
    for filters, scope, expected in [
        ({}, None, "dcba"),
        ({}, SCOPE, "dca"),
        ({"state": State.VERIFIED}, None, "ca"),
        ({"pull": 7}, None, "ba"),
        ({"pull": 7}, OTHER, "b"),
        ({"commit": "AB"}, None, "ba"),
        ({"commit": "ab" * 20}, None, "a"),
        ({"commit": "a%"}, None, ""),
        ({"approver": "linus"}, SCOPE, "c"),
        ({"approver": "linus"}, OTHER, ""),
        ({"since": 25.0}, None, "db"),
        ({"since": 41.0}, None, ""),
        ({"before": "d", "limit": 2}, None, "cb"),
        ({"commit": "a", "pull": 7, "state": State.VERIFIED, "approver": "grace", "since": 1.0}, SCOPE, "a"),
    ]:
        assert found(lambda all: all.search(Query(**filters), scope)) == expected, filters  # noqa: B023


def test_pages_miss_nothing_although_the_clock_was_set_back(found):
    pages = [""]
    for _ in range(3):
        pages.append(found(lambda all: all.search(Query(since=15.0, limit=1, before=pages[-1] or None))))
    assert "".join(pages) == "dcb"


def test_operations_are_found_by_target(found):
    assert found(lambda all: all.on_target("main", "push", {State.VERIFIED, State.DENIED})) == "ca"
    assert found(lambda all: all.on_target("main", "pr", {State.VERIFIED})) == ""
    assert found(lambda all: all.newer_than(all.get("b"))) == "c"


def test_a_repeated_request_finds_its_newest_delivery(store):
    _, push = insert(store, operation(request_digest="r"), operation(request_digest="r"))
    (pr,) = insert(store, operation(request_digest="r", delivery=push.id, kind="pr"))
    assert read(store, lambda ledger: ledger.operations.last_for_request("r")) == [push, pr]


def test_a_key_keeps_its_first_delivery_within_its_scope(store):
    first, second = insert(store, operation(), operation())
    write(store, lambda ledger: [ledger.operations.bind_key(SCOPE, "k?'$1%s", each.id) for each in (first, second)])
    assert read(store, lambda ledger: ledger.operations.keyed(SCOPE, "k?'$1%s")) == [first]
    assert read(store, lambda ledger: ledger.operations.keyed(OTHER, "k?'$1%s")) == []


def test_a_second_attempt_fails_its_whole_transaction(store):
    (made,) = insert(store, operation())
    write(store, lambda ledger: ledger.operations.insert_attempt(made), "durable")
    with pytest.raises(JournalError, match=r"(?i)unique"):
        write(store, lambda ledger: put(ledger) and ledger.operations.insert_attempt(made), "durable")
    assert read(store, get) == {}


def test_an_attempt_is_unsettled_until_it_is_verified(store):
    attempt = Attempt(at=1.0, fence=1, intent_digest="i", before_digest="b")
    (made,) = insert(store, operation(attempt=attempt, state=State.VERIFYING))
    write(store, lambda ledger: ledger.operations.insert_attempt(made))
    unsettled = read(store, lambda ledger: [ledger.operations.unsettled(each) for each in (None, "main", "other")])
    assert unsettled == [[made], [made], []]
    write(store, lambda ledger: ledger.operations.update(replace(made, state=State.VERIFIED), made))
    assert read(store, lambda ledger: ledger.operations.unsettled()) == []


def test_a_grant_is_found_by_its_token_which_is_not_stored(store):
    grant = Grant(id="g", name="bot", role="worker", expires_at=time.time() + 600)
    write(store, lambda ledger: ledger.grants.add(grant, "canary"))
    assert read(store, lambda ledger: ledger.grants.for_token("canary")) == grant
    assert read(store, lambda ledger: ledger.grants.named("bot")) == [grant]
    assert "canary" not in repr(run(store, "SELECT * FROM grants"))
    assert read(store, lambda ledger: ledger.grants.get("g").lapse(ledger.now)) is None
    write(store, lambda ledger: ledger.grants.revoke(grant))
    assert read(store, lambda ledger: ledger.grants.get("g").lapse(ledger.now)) == "was revoked"


def test_a_token_that_is_not_text_is_merely_unknown(store):
    assert read(store, lambda ledger: ledger.grants.for_token("\udc80\0")) is None


def test_the_last_evidence_counts_and_only_in_its_repository(store):
    passed = Evidence(
        format=FORMAT,
        name="unit",
        commit="c",
        tree="t",
        command=("make",),
        environment={},
        exit_code=0,
        output="\0",
        output_omitted_bytes=0,
        duration_s=1.0,
        at=1.0,
        runner="ci",
        grant=None,
    )
    failed, lint = replace(passed, exit_code=1), replace(passed, name="lint")
    write(store, lambda ledger: [ledger.evidence.add("Ada/Widgets", each) for each in (passed, lint, failed)])
    assert read(store, lambda ledger: ledger.evidence.latest("ada/widgets", "c")) == {"lint": lint, "unit": failed}
    assert read(store, lambda ledger: ledger.evidence.latest("ada/other", "c")) == {}
