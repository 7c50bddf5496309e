"""What the approval page shows and does, on a real broker and a real Gitea."""

import re

from onceward import Onceward
from onceward.broker.page import delivery, inbox, routes
from onceward.providers.git import packs
from support.brokers import other_checkout
from support.pages import VERIFIED, WAITING, submit
from support.scenes import states

WORKFLOWS = {".gitea/workflows/a.yml": "on: push\n", ".gitea/workflows/b.yml": "on: push\n"}


async def test_approval_takes_the_digest_that_was_shown_and_every_tick(project, worker, grace):
    id = await submit(project, worker, WORKFLOWS)
    shown = await grace.get(f"/deliveries/{id}")
    ticks = shown.values("allow")
    assert len(ticks) == 2
    for wrong in ({"digest": []}, {"digest": "0" * 64}, {"allow": []}, {"allow": ticks[0]}, {"allow": [ticks[1], "x"]}):
        assert (await grace.approve(id, **wrong)).status == 409
    assert (states(await worker.status(id)), project.front.writes()) == (WAITING, [])

    for _ in range(2):  # A double click.
        assert (await grace.approve(id, digest=shown.values("digest"), allow=ticks)).status == 303
    assert (states(await worker.status(id)), len(project.front.writes())) == (VERIFIED, 2)
    approval = (await worker.show(id)).operations[0].receipt.approval
    assert (approval.approver, approval.method, len(approval.allowed)) == ("grace", "page", 2)
    done = await grace.get(f"/deliveries/{id}")
    assert (done.actions, done.text.count("Receipt: verified")) == (set(), 2)
    assert project.pulls()[0]["html_url"] in [each.get("href") for each in done.elements]


async def test_a_page_left_open_cannot_approve_a_newer_result(project, worker, grace):
    old = await submit(project, worker)
    digest = (await grace.get(f"/deliveries/{old}")).values("digest")
    new = await submit(project, worker)
    for id in (old, new):
        await grace.approve(id, digest=digest)
    assert project.front.writes() == []
    listed = await grace.get("/")
    assert (listed.listed("waiting"), listed.listed("blocked"), listed.listed("recent")) == ([new], [], [old])


async def test_a_correction_shows_both_texts_and_takes_a_tick_for_each_grant(project, worker, grace):
    project.api("POST", "issues", {"title": "The task"})
    await grace.approve(await submit(project, worker))
    await grace.approve((await worker.comment(note="Old words.", correlation="c", source=1)).operations[0].id)
    asked = await worker.correct(correlation="c", note="New.", accept_ordinary_patch=True, profile="reference-kept")
    shown = await grace.get(f"/deliveries/{asked.operations[0].id}")
    assert len(shown.values("allow")) == 2
    assert '<div class="removed">-Old words.</div>\n  <div class="added">+New.</div>' in shown.html
    await grace.approve(asked.operations[0].id)
    assert project.comments(2)[0]["body"].endswith("New.")


async def test_a_forced_push_lists_the_commits_that_it_drops(project, worker, grace):
    old = project.commit(message="A colleague's work")
    project.push_as("eve", "work")
    project.git("reset", "--hard", "main")
    shown = await grace.get(f"/deliveries/{await submit(project, worker, force_with_lease=old)}")
    assert re.search(f"Commits that this push drops 1.*{old[:10]}.*A colleague's work", shown.text, re.DOTALL)


async def test_evidence_shows_as_missing_until_a_pass_is_recorded(project, broker, worker, grace):
    id = await submit(project, worker, require_evidence=["unit"])
    assert "unit has not passed" in (await grace.get(f"/deliveries/{id}")).text
    async with Onceward(project.front.url, project.gitea.tokens["bot"], path=project.path, home=broker.home) as owner:
        await owner.evidence_run("unit", ["true"])
    assert "unit passed" in (await grace.get(f"/deliveries/{id}")).text


async def test_refused_input_shows_its_finding_and_offers_nothing(project, worker, grace):
    token = project.gitea.tokens["bot"]
    shown = await grace.get(f"/deliveries/{await submit(project, worker, {'notes.txt': token})}")
    assert ("input_refused" in shown.text, token in shown.html, shown.actions) == (True, False, set())


async def test_a_delivery_that_could_not_be_planned_is_shown_and_resumes(project, worker, grace):
    project.front.answer_next("GET", project.name, 401)
    id = await submit(project, worker)
    assert "Not planned yet" in (await grace.get("/")).text
    assert (await grace.get(f"/deliveries/{id}")).actions == {"resume", "deny"}
    await grace.post(f"/deliveries/{id}/resume")
    assert (await grace.get(f"/deliveries/{id}")).actions == {"approve", "deny"}


async def test_a_reason_that_is_too_long_is_kept_for_editing(project, worker, grace):
    id, reason = await submit(project, worker), "</textarea>" + "long " * 500 + "end"
    refused = await grace.post(f"/deliveries/{id}/deny", reason=reason)
    assert (refused.status, reason in refused.text, states(await worker.status(id))) == (409, True, WAITING)


async def test_a_blocked_delivery_is_listed_and_resumes(project, worker, grace):
    id = await submit(project, worker)
    project.api("PATCH", "", {"archived": True})
    await grace.approve(id)
    shown = await grace.get(f"/deliveries/{id}")
    assert (shown.actions, (await grace.get("/")).listed("blocked")) == ({"resume", "deny"}, [id])
    assert "repository_is_not_archived failed" in shown.text
    project.api("PATCH", "", {"archived": False})
    await grace.post(f"/deliveries/{id}/resume")
    assert states(await worker.status(id)) == VERIFIED


async def test_a_lost_write_is_reconciled_and_then_superseded_by_one_that_waits(project, worker, grace, monkeypatch):
    monkeypatch.setattr(routes, "SETTLE_S", 0)
    id = await submit(project, worker)
    project.front.break_next("POST", "/pulls", "lost")
    await grace.approve(id)
    lost = (await worker.status(id)).operations[1]
    assert (lost.state, (await grace.get("/")).listed("partial")) == ("partial", [id])
    assert (await grace.post(f"/deliveries/{id}/reconcile")).status == 303
    shown = await grace.get(f"/deliveries/{id}")
    assert (shown.actions, len(project.front.writes())) == ({"reconcile", "supersede", "abandon"}, 2)
    assert shown.text.count("Receipt: partial") >= 2
    assert f'action="{grace.home}/deliveries/{lost.id}/supersede"' in shown.html
    monkeypatch.setattr(delivery, "STEPS_SHOWN_MAX", 2)
    assert "6 earlier steps and their receipts are not listed" in (await grace.get(f"/deliveries/{id}")).text

    new = (await grace.post(f"/deliveries/{lost.id}/supersede")).headers["Location"].rpartition("/")[2]
    assert (new != id, project.pulls()) == (True, [])
    assert "may still land" in (await grace.get(f"/deliveries/{new}")).text
    await grace.approve(new)
    assert [pull["title"] for pull in project.pulls()] == ["Add a limit"]


async def test_a_blocked_delivery_can_be_denied_for_good(project, worker, grace):
    id = await submit(project, worker, require_evidence=["unit"])
    await grace.approve(id)
    assert (await grace.get(f"/deliveries/{id}")).actions == {"resume", "deny"}
    await grace.post(f"/deliveries/{id}/deny", reason="No.")
    assert ((await grace.get(f"/deliveries/{id}")).actions, states(await worker.status(id))[0][1]) == (set(), "denied")


async def test_an_abandoned_write_leaves_the_inbox_and_can_still_be_superseded(project, worker, grace, monkeypatch):
    monkeypatch.setattr(routes, "SETTLE_S", 0)
    id = await submit(project, worker)
    project.front.break_next("POST", "git-receive-pack", "lost")
    await grace.approve(id)
    assert "does not free" in (await grace.get(f"/deliveries/{id}")).text
    assert (await grace.post(f"/deliveries/{id}/abandon")).status == 303
    shown = await grace.get(f"/deliveries/{id}")
    assert (shown.actions, (await grace.get("/")).listed("partial")) == ({"supersede"}, [])


async def test_the_diagram_marks_the_path_and_says_it_in_words(project, worker, grace):
    id = await submit(project, worker)
    await grace.post(f"/deliveries/{id}/deny", reason="No.")
    drawn = (await grace.get(f"/deliveries/{id}")).html.partition("</svg>")[0]
    taken = re.findall(r'class="arrow taken".*?<title>(.*?)</title>', drawn)
    assert taken == ["submitted → awaiting_approval: review", "awaiting_approval → denied: deny"]
    assert re.findall(r'<g class="current (\w+)"', drawn) == ["denied"]
    assert "Path: submitted, then awaiting_approval, then denied, where it is now." in drawn


async def test_markup_escapes_and_unseen_characters_stay_text_everywhere(project, broker, worker, grace):
    markup = "\"'><script>alert(1)</script><img src=x>{{7*7}}"
    text = f"{markup}\x1b[2J\u202eright\u200b"
    project.git("switch", "--create", '<script>"x\u202e')
    project.git("config", "user.name", f"Bot {text}")
    project.commit({f".gitea/workflows/{text.replace('/', '')}.yml": text}, message=text)
    id = (await worker.deliver(title=markup, body=text, note=text)).operations[0].id
    paths = ["/", *(f"/deliveries/{id}{part}" for part in ("", "/diff", "/commits", "/files"))]
    pages = [await grace.get(path) for path in paths]
    await grace.post(f"/deliveries/{id}/deny", reason=text)
    for page in (*pages, await grace.get(paths[1])):
        assert (page.status, "<script>" in page.text, "<mark>U+202E</mark>" in page.html) == (200, True, True)
        assert not re.search("<script|<img src=x|[\x1b\u202e\u200b]", page.html)
    assert pages[1].text.count(f"{markup}U+001B[2JU+202ErightU+200B") >= 4


async def test_a_large_delivery_comes_in_pages_that_leave_nothing_out(project, worker, grace):
    files = {f"file-{number}.txt": "".join(f"line {number}.{n}\n" for n in range(20)) for number in range(150)}
    id = await submit(project, worker, files)
    first = await grace.get(f"/deliveries/{id}")
    assert first.text.count("added") == delivery.ROWS_PER_PAGE
    assert "Page 1 of 4" in first.text
    pages = [await grace.get(f"/deliveries/{id}/diff?page={number}") for number in (1, 2, 3, 4)]
    assert sorted(re.findall(r"\+(line .*)", "".join(page.text for page in pages))) == sorted(
        "".join(files.values()).splitlines()
    )
    assert (await grace.get(f"/deliveries/{id}/files?page=2")).text.count("added") == 50
    for number in ("5", "0", "-1", "x", "9" * 5000):
        assert (await grace.get(f"/deliveries/{id}/diff?page={number}")).status == 404


async def test_a_wide_delivery_is_unpacked_only_for_its_diff_and_only_once(project, broker, worker, grace, monkeypatch):
    monkeypatch.setattr(delivery, "FILES_WITH_DIFF_MAX", 1)
    id, unpacked, accept = await submit(project, worker, {"a": "one\n", "b": "two\n"}), [], packs.accept_pack
    monkeypatch.setattr(packs, "accept_pack", lambda *given: unpacked.append(accept(*given)))
    shown = await grace.get(f"/deliveries/{id}")
    assert (len(unpacked), f'href="{grace.home}/deliveries/{id}/diff"' in shown.html) == (0, True)
    for _ in range(2):
        assert "+two" in (await grace.get(f"/deliveries/{id}/diff")).text
    assert len(unpacked) == 1
    broker.journal(lambda ledger: ledger.payloads.delete(id))
    assert (await grace.get(f"/deliveries/{id}/diff")).status == 404


async def test_a_diff_past_its_limit_says_so_on_the_first_page(project, worker, grace):
    shown = await grace.get(f"/deliveries/{await submit(project, worker, {'long.txt': 'word ' * 500_000})}")
    assert "The diff is too large to show whole." in shown.text
    assert len(shown.html) < 200_000


async def test_the_inbox_pages_through_every_waiting_delivery_once(project, broker, grace, monkeypatch):
    monkeypatch.setattr(inbox, "DELIVERIES_PER_PAGE", 2)
    monkeypatch.setattr(inbox, "OPERATIONS_READ_AT_ONCE", 3)
    token, ids = broker.grant("robin"), []
    for checkout in (other_checkout(project) for _ in range(3)):
        async with broker.client(token, checkout.path) as worker:
            ids.insert(0, await submit(checkout, worker))
    first = await grace.get("/")
    second = await grace.get(next(each["href"] for each in first.elements if each.get("rel") == "next"))
    assert (first.listed("waiting"), second.listed("waiting"), "Older" in second.text) == (ids[:2], ids[2:], False)
