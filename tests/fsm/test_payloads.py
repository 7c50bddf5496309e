import pytest
from msgspec import Raw
from msgspec.structs import asdict, replace

from onceward.fsm.errors import JournalError
from onceward.fsm.journal.journal import Journal
from onceward.fsm.journal.private import Payload, PayloadExists
from onceward.fsm.records import FORMAT, Estimate
from support.stores import SCOPE, approval, insert, operation, read, run, write

PAYLOAD = Payload(
    format=FORMAT,
    input=Raw('{"body":"canary é \\u0000"}'.encode()),
    intent=Raw(b'{"z":1,"a":2}'),
    preview=Raw(b'["canary"]'),
    estimate=Estimate(3, 4096),
    prior_approval=None,
    input_ref="upload:1",
    correlation="c-17",
)


def save(store, payload=PAYLOAD, scope=SCOPE, id="p", of="o"):
    write(store, lambda ledger: ledger.payloads.save(scope, id, payload, of))


def load(store, scope=SCOPE, id="p"):
    return read(store, lambda ledger: ledger.payloads.load(scope, id))


@pytest.mark.parametrize("prior", [None, approval()])
def test_all_fields_round_trip(store, prior):
    payload = replace(PAYLOAD, prior_approval=prior)
    save(store, payload)
    store.close()
    assert asdict(load(store)) == asdict(payload)


def test_a_missing_payload_is_absent(store):
    assert load(store) is None


@pytest.mark.parametrize("scope", [SCOPE, replace(SCOPE, tenant="other")])
def test_a_second_save_fails_with_the_first_intact(store, scope):
    save(store)
    with pytest.raises(PayloadExists):
        save(store, replace(PAYLOAD, correlation="second"), scope)
    assert load(store) == PAYLOAD


@pytest.mark.parametrize("part", ["tenant", "user", "project", "agent"])
def test_another_scope_sees_nothing(store, part):
    save(store)
    assert load(store, replace(SCOPE, **{part: "other"})) is None


def test_a_store_that_cannot_insert_atomically_is_refused(store):
    store.inserts_atomically = False
    with pytest.raises(JournalError, match="cannot insert atomically"):
        Journal(store)


def test_printing_a_payload_shows_no_content():
    assert f"{PAYLOAD} {[PAYLOAD]!r}" == "<Payload, private> [<Payload, private>]"


def test_a_payload_of_an_unknown_format_is_refused(store):
    save(store, replace(PAYLOAD, format=FORMAT + 1))
    with pytest.raises(JournalError, match="unknown format"):
        load(store)


def test_candidates_for_pruning_come_in_pages_by_the_bytes_of_their_ids(store):
    for each in insert(store, *(operation(id=id) for id in ("a", "B", "c")), operation(id="b", created_at=9.0)):
        save(store, id=each.id, of=each.id)

    def page(after):
        return [each.id for each in read(store, lambda ledger: ledger.operations.with_private_data(5.0, after, 2))]

    assert (page(""), page("a")) == (["B", "a"], ["c"])
    write(store, lambda ledger: ledger.payloads.delete("a"))
    assert page("") == ["B", "c"]


def test_a_changed_snapshot_is_noticed(store):
    digest = write(store, lambda ledger: ledger.snapshots.save("o", [1]))
    assert read(store, lambda ledger: ledger.snapshots.load("o", digest, list[int])) == [1]
    run(store, "UPDATE snapshots SET record = ?", b"[2]")
    with pytest.raises(JournalError, match="missing or changed"):
        read(store, lambda ledger: ledger.snapshots.load("o", digest, list[int]))


def test_an_upload_keeps_every_byte_until_it_is_deleted(store):
    content = bytes(range(256)) * 4096
    write(store, lambda ledger: ledger.uploads.save("d", content))
    assert read(store, lambda ledger: ledger.uploads.load("d")) == content
    assert write(store, lambda ledger: ledger.uploads.delete("d") or ledger.uploads.load("d")) is None
