"""Sandboxes, for tests of the engine's own decisions."""

import contextlib

import pytest

from onceward.callers import Caller
from onceward.engine.service import Service
from onceward.testing import Sandbox
from support.scenes import deliver


@pytest.fixture
async def box():
    async with Sandbox() as sandbox:
        sandbox.checkout.commit()
        yield sandbox


@pytest.fixture
async def opened(box):
    """The pull request of a first delivery."""
    assert (await deliver(box)).ok
    return box.repository.pulls[0]


@contextlib.asynccontextmanager
async def granted(box, name, role, **limits):
    """Meanwhile the sandbox acts under a new grant, as it would through a broker."""
    owner, token = box.backend, await box.grant(name, role=role, **limits)
    grant = await owner.engine.journal.read(lambda ledger: ledger.grants.for_token(token))
    box._backend = Service(owner.engine, Caller(name, grant))
    try:
        yield grant
    finally:
        box._backend = owner


def last(result):
    return result.operations[-1]
