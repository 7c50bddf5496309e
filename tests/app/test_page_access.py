"""Who gets into the approval page: sign-in, sessions and requests from other sites."""

import dataclasses

import pytest

from onceward.broker.page import routes, sessions
from onceward.broker.server import running
from onceward.settings import Settings
from support.brokers import Office
from support.pages import WAITING, Visitor, submit
from support.scenes import states

ACTIONS = ("approve", "deny", "resume", "reconcile", "supersede", "abandon")


async def test_only_an_approvers_token_signs_in(broker):
    revoked = broker.grant("gone", "approver")
    broker.revoke("gone")
    for token in (broker.grant("robin"), broker.grant("ci", "runner"), revoked, "ow_unknown", ""):
        refused = await Visitor(broker.url).post("/sign-in", token=token)
        assert (refused.status, dict(refused.cookies)) == (403, {})
        assert "ow_" not in refused.html
    assert (await Visitor(broker.url).post("/sign-in", token="x" * routes.SIGN_IN_BYTES_MAX)).status == 413


async def test_the_cookie_is_not_the_token_and_neither_stands_in_for_the_other(broker):
    token = broker.grant("grace", "approver")
    cookie = (await Visitor(broker.url).post("/sign-in", token=token)).cookies["onceward"]
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Strict", "")
    assert token not in cookie.value
    assert cookie.value not in str(broker.sql(lambda sql: sql.run("SELECT * FROM grants")))
    assert (await Visitor(broker.url, f"onceward={token}").get(cookie["path"])).status == 303
    for disguise in (cookie.value, f"session\n{cookie.value}"):
        assert (await Visitor(broker.url).post("/sign-in", token=disguise)).status == 403


async def test_behind_an_https_proxy_the_cookie_is_secure_and_links_keep_the_prefix(office):
    settings, proxied = Settings.load(environment=office.environment), {"Host": "broker.test"}
    async with running(settings, "127.0.0.1", office.port, public_url="https://broker.test/onceward"):
        visitor, token = Visitor(office.url), office.grant("grace", "approver")
        signed_in = await visitor.post("/sign-in", proxied | {"Origin": "https://broker.test"}, token=token)
        cookie = signed_in.cookies["onceward"]
        assert (cookie["secure"], cookie["path"]) == (True, signed_in.headers["Location"])
        assert cookie["path"].startswith("/onceward/s/")
        assert 'href="/onceward/static/page.css"' in (await visitor.get("/sign-in", proxied)).html


@pytest.mark.parametrize("end", ["sign-out", "revocation", "expiry"])
async def test_a_session_ends_for_whoever_kept_its_cookie(broker, grace, monkeypatch, end):
    if end == "sign-out":
        await grace.post("/sign-out")
    elif end == "revocation":
        broker.revoke("grace")
        broker.grant("grace", "approver")
    else:
        monkeypatch.setattr(sessions, "SESSION_S", 0)
        answer = await grace.post("/sign-in", token=broker.grant("lin", "approver"))
        grace.cookie, grace.home = f"onceward={answer.cookies['onceward'].value}", answer.headers["Location"][:-1]
    assert (await grace.get("/")).headers["Location"] == "/sign-in"


async def test_a_session_takes_both_its_cookie_and_its_own_address(broker, grace):
    lin = await Visitor(broker.url).sign_in(broker.grant("lin", "approver"))
    for half in ({"home": ""}, {"home": lin.home}, {"cookie": ""}):
        assert (await dataclasses.replace(grace, **half).get("/")).headers.get("Location") == "/sign-in"
    assert f'href="{grace.home}/">Go to the inbox' in (await grace.get("/deliveries/abc")).html


async def test_sessions_that_have_ended_leave_the_journal(broker, grace, monkeypatch):
    def rows():
        return len(broker.sql(lambda sql: sql.run("SELECT id FROM grants")))

    token = broker.grant("lin", "approver")
    monkeypatch.setattr(sessions, "SESSION_S", 0)
    for _ in range(3):
        await grace.post("/sign-in", token=token)
    assert rows() == 4  # Two approvers, the live session and the newest.
    await grace.post("/sign-out")
    assert rows() == 3


async def test_a_session_works_on_another_broker_of_the_same_journal(project, broker, grace):
    async with Office(project, broker.home).running() as second:
        assert (await dataclasses.replace(grace, url=second.url).post("/sign-out")).status == 303
    assert (await grace.get("/")).status == 303


async def test_without_a_session_nothing_is_shown_or_done_and_sign_in_leads_back(project, broker, worker):
    id, stranger = await submit(project, worker), Visitor(broker.url)
    answers = [await stranger.get(f"/deliveries/{id}")]
    answers += [await stranger.get(f"/s/{'0' * 32}/deliveries/{id}{part}") for part in ("", "/diff", "/files")]
    answers += [await stranger.post(f"/s/{'0' * 32}/deliveries/{id}/{action}") for action in ACTIONS]
    assert {(each.headers["Location"], each.html) for each in answers} == {(f"/sign-in?delivery={id}", "")}
    assert states(await worker.status(id)) == WAITING
    token = broker.grant("grace", "approver")
    for wanted, place in ((id, f"deliveries/{id}"), ("//other.test", "")):
        answer = await stranger.post(f"/sign-in?delivery={wanted}", token=token)
        assert answer.headers["Location"] == answer.cookies["onceward"]["path"] + place


async def test_a_request_from_another_site_or_another_session_does_nothing(project, broker, worker, grace):
    id, token = await submit(project, worker), broker.grant("lin", "approver")
    foreign = [{"Origin": each} for each in ("http://other.test", "http://127.0.0.1:1", "null", None)]
    for headers in (*foreign, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}):
        assert (await grace.approve(id, headers)).status == 403
        assert (await grace.post("/sign-in", headers, token=token)).status == 403
    for form_token in ("", "é", (await Visitor(broker.url).sign_in(token)).form_token):
        for path in ("/sign-out", *(f"/deliveries/{id}/{action}" for action in ACTIONS)):
            assert (await grace.post(path, form_token=form_token)).status == 403
    rebound = {"Host": "other.test", "Origin": "http://other.test"}
    assert ((await grace.get("/", rebound)).status, (await grace.approve(id, rebound)).status) == (421, 421)
    assert (await grace.get(f"/deliveries/{id}/deny")).status == 405
    assert (states(await worker.status(id)), project.front.writes()) == (WAITING, [])


async def test_every_answer_forbids_scripts_frames_other_hosts_and_caches(grace):
    for path in ("/", "/sign-in", "/deliveries/abc", "/?list=nope", "/static/page.css"):
        headers = (await grace.get(path)).headers
        assert headers["Cache-Control"] == "no-store"
        assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(headers["Content-Security-Policy"].split("; "))


async def test_an_approver_of_another_repository_sees_and_does_nothing(project, broker, worker):
    id = await submit(project, worker)
    lin = await Visitor(broker.url).sign_in(broker.grant("lin", "approver", repositories=["other/*"]))
    assert id not in (await lin.get("/")).html
    answers = [await lin.get(f"/deliveries/{id}{part}") for part in ("", "/diff")]
    answers += [await lin.post(f"/deliveries/{id}/{action}") for action in ACTIONS]
    assert {each.status for each in answers} == {404}
    assert states(await worker.status(id)) == WAITING


async def test_an_approver_cannot_approve_their_own_submission(project, broker):
    token = broker.grant("grace", "approver")
    async with broker.client(token) as own:
        id = await submit(project, own)
    assert "Nobody approves their own" in (await (await Visitor(broker.url).sign_in(token)).approve(id)).text
    assert project.front.writes() == []
