"""The approval page as a browser would use it, but over plain HTTP calls."""

import dataclasses
import re
from html.parser import HTMLParser

import aiohttp
import pytest

WAITING = [("push", "awaiting_approval"), ("pr", "awaiting_approval")]
VERIFIED = [("push", "verified"), ("pr", "verified")]


class Page(HTMLParser):
    def __init__(self, response, html):
        super().__init__()
        self.status, self.headers, self.cookies, self.html = response.status, response.headers, response.cookies, html
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, **dict(attrs)})

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [each.get("value") for each in self.elements if each.get("name") == name]

    @property
    def actions(self):
        forms = (each["action"] for each in self.elements if each["tag"] == "form")
        return {action.rpartition("/")[2] for action in forms} - {"sign-out"}

    def listed(self, name):
        section = self.html.partition(f'<section id="{name}"')[2].partition("</section>")[0]
        return re.findall(r'href="[^"]*/deliveries/(\w+)"', section)


@dataclasses.dataclass
class Visitor:
    """Sends what a browser on the page itself would, unless `headers` say otherwise. None leaves one out."""

    url: str
    cookie: str = ""
    form_token: str = ""
    home: str = ""  # Where the session's addresses begin.

    async def request(self, method, path, data=None, headers=()):
        sent = {"Cookie": self.cookie, "Origin": self.url, **dict(headers)}
        sent = {name: value for name, value in sent.items() if value}
        url = self.url + (path if path.startswith(("/sign-in", "/static/", "/s/")) else self.home + path)
        async with aiohttp.request(method, url, data=data, headers=sent, allow_redirects=False) as answer:
            return Page(answer, await answer.text())

    async def get(self, path, headers=()):
        return await self.request("GET", path, headers=headers)

    async def post(self, path, headers=(), **fields):
        return await self.request("POST", path, {"form_token": self.form_token, **fields}, headers)

    async def sign_in(self, token):
        (cookie,) = (await self.post("/sign-in", token=token)).cookies.values()
        self.cookie, self.home = f"{cookie.key}={cookie.value}", cookie["path"].rstrip("/")
        (self.form_token,) = (await self.get("/")).values("form_token")
        return self

    async def approve(self, id, headers=(), **fields):
        shown = await self.get(f"/deliveries/{id}")
        fields = {"digest": shown.values("digest"), "allow": shown.values("allow"), **fields}
        return await self.post(f"/deliveries/{id}/approve", headers, **fields)


@pytest.fixture
async def grace(broker):
    return await Visitor(broker.url).sign_in(broker.grant("grace", "approver"))


async def submit(project, worker, files=None, **arguments):
    project.commit(files)
    return (await worker.deliver(**{"title": "Add a limit", "body": "The body.", **arguments})).operations[0].id
