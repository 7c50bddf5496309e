import pytest

from support.reading import Client


@pytest.fixture
async def client(gitea, front):
    async with Client(gitea, front) as made:
        yield made
