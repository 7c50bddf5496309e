"""The writes alone, with no check, journal or readback: the floor under any tool."""

import asyncio
import contextlib

import aiohttp
import pygit2


class Bare:
    def __init__(self, stage, session):
        self._stage, self._session = stage, session

    async def push(self, checkout, branch):
        def push():
            remote = pygit2.Repository(checkout.path).remotes.create_anonymous(f"{self._stage.url}/{checkout.name}.git")
            sign_in = pygit2.RemoteCallbacks(pygit2.UserPass("bot", self._stage.token))
            remote.push([f"refs/heads/{branch}"], callbacks=sign_in)

        await asyncio.to_thread(push)

    async def send(self, method, repository, path, **body):
        url = f"{self._stage.url}/api/v1/repos/{repository}/{path}"
        async with self._session.request(method, url, json=body, raise_for_status=True) as answer:
            return await answer.json()


@contextlib.asynccontextmanager
async def bare(stage):
    async with aiohttp.ClientSession(headers={"Authorization": f"token {stage.token}"}) as session:
        yield Bare(stage, session)
