"""Helpers for testing the Gitea provider."""

import json

import pytest

from onceward.fsm.errors import Refusal
from onceward.providers.gitea.reader import Reader
from onceward.providers.gitea.transport import HttpTransport

JSON = {"Content-Type": "application/json"}
HTML = {"Content-Type": "text/html"}


class Client:
    """Makes transports and readers, by default as bot through the proxy. Readers note their pauses and do not wait."""

    def __init__(self, gitea, front):
        self.url, self.token = front.url, gitea.tokens["bot"]
        self.pauses_s, self._transports = [], []

    def transport(self, url=None, token=None, timeout_s=30):
        self._transports.append(HttpTransport(url or self.url, token or self.token, timeout_s=timeout_s))
        return self._transports[-1]

    def reader(self, url=None, token=None, timeout_s=30):
        return Reader(self.transport(url, token, timeout_s), self.pause)

    async def pause(self, seconds):
        self.pauses_s.append(seconds)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for transport in self._transports:
            await transport.close()


async def refused(reading, code):
    with pytest.raises(Refusal) as caught:
        await reading
    assert caught.value.code == code, caught.value.message
    return caught.value


def answer_list(front, path_suffix, items, total, times=1):
    headers = JSON | ({} if total is None else {"X-Total-Count": str(total)})
    front.answer_next("GET", path_suffix, 200, headers, json.dumps(items).encode(), times=times)
