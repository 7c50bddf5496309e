import time

import pytest

from onceward.fsm.journal.leases import LEASE_S, Lease
from support.stores import in_processes, open_store, read, run, write


def acquire(store, target="main"):
    return write(store, lambda ledger: ledger.leases.acquire(target))


def holds(store, lease):
    return read(store, lambda ledger: ledger.leases.holds(lease))


def age(store, seconds):
    run(store, "UPDATE leases SET expires_at = expires_at - ?", seconds)


def test_a_lease_excludes_others_from_its_target_only(store):
    assert holds(store, acquire(store))
    assert acquire(store) is None
    assert acquire(store, "other") == Lease("other", 1)


def test_one_of_eight_processes_wins(place):
    won = in_processes(8, lambda: acquire(open_store(place)))
    assert list(filter(None, won)) == [Lease("main", 1)]


def test_a_released_lease_is_free_at_once_under_a_higher_fence(store):
    lease = acquire(store)
    assert read(store, lambda ledger: ledger.leases.held()) == ["main"]
    write(store, lambda ledger: ledger.leases.release(lease))
    assert read(store, lambda ledger: ledger.leases.held()) == []
    assert acquire(store) == Lease("main", 2)


def test_a_former_holder_cannot_touch_the_next_lease(store):
    former = acquire(store)
    age(store, LEASE_S)
    current = acquire(store)
    write(store, lambda ledger: ledger.leases.release(former))
    assert (holds(store, former), holds(store, current)) == (False, True)


@pytest.mark.parametrize(("waited_s", "held"), [(1.0, True), (LEASE_S, False)])
def test_renewal_extends_a_lease_unless_it_has_lapsed(store, waited_s, held):
    lease = acquire(store)
    age(store, waited_s)
    now = write(store, lambda ledger: ledger.leases.renew(lease) or ledger.now)
    assert (run(store, "SELECT expires_at FROM leases") == [(now + LEASE_S,)]) is held
    assert holds(store, lease) is held


def test_a_broker_whose_clock_is_ahead_cannot_take_a_lease(database_url, monkeypatch):
    first, second = open_store(database_url), open_store(database_url)
    lease, ahead = acquire(first), time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: ahead)
    assert acquire(second) is None
    assert read(second, lambda ledger: ledger.now) < ahead
    assert holds(second, lease)
    first.close()
    second.close()
