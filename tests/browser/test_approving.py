"""A worker process with no forge token, a broker process, a real Gitea, and an approver at Chromium's keyboard."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from onceward.lab.proxy import proxy
from support import commands

pytestmark = pytest.mark.browser
TABS_MAX = 40


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium")
    assert program, "The browser tests need `chromium` on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(chromium, broker_process):
    """Signed in. Whatever a test does, the page may load nothing from elsewhere, open no dialog and log no error."""
    with chromium.new_context(base_url=broker_process.url) as context:
        page, surprises = context.new_page(), []
        page.on("request", lambda sent: sent.url.startswith(broker_process.url) or surprises.append(sent.url))
        page.on("console", lambda message: surprises.append(message.text))
        page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
        page.goto("/")
        expect(page.get_by_label("Approver's token")).to_be_focused()
        page.keyboard.insert_text(broker_process.grant("grace", "approver"))
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
        yield page
        assert surprises == []


@pytest.fixture
def robin(project, broker_process):
    """Starts a command as the worker."""
    environment = dict.fromkeys(os.environ) | broker_process.environment_of(broker_process.grant("robin"))
    assert not environment.get("GITEA_TOKEN")
    return lambda *argv: commands.start(*argv, cwd=project.path, env=environment)


def press(page, element, key="Enter"):
    """Reach `element` with the Tab key alone, see that its focus shows, and press `key`."""
    for _ in range(TABS_MAX):
        page.keyboard.press("Tab")
        if element.evaluate("element => element === document.activeElement"):
            break
    expect(element).to_be_focused()
    expect(element).to_have_css("outline-style", "solid")
    page.keyboard.press(key)


def open_the_waiting_delivery(page):
    page.goto(page.url.partition("deliveries/")[0])
    press(page, page.get_by_role("region", name="Waiting for approval").get_by_role("link"))
    press(page, page.get_by_role("link", name="Skip to the decision"))


def test_a_worker_delivers_and_reworks_and_an_approver_approves_by_keyboard(project, robin, page):
    project.commit({".gitea/workflows/test.yml": "on: push\n"}, "Run the tests on each push")
    first = commands.finish(robin("deliver", "--title", "Run the tests", "--body", "First words."))
    assert first.code == 4
    open_the_waiting_delivery(page)
    for shown in ("Run the tests on each push", "+on: push", "First words."):
        expect(page.get_by_role("main")).to_contain_text(shown)
    press(page, page.get_by_role("button", name="Approve"))
    tick = page.get_by_role("checkbox", name=".gitea/workflows/test.yml")
    expect(tick).to_be_focused()  # The browser sends the approver back to what is not ticked.
    assert project.front.writes() == []
    page.keyboard.press("Space")
    press(page, page.get_by_role("button", name="Approve"))
    expect(page.get_by_role("heading", level=1)).to_contain_text("verified", timeout=30_000)

    commit = project.commit()
    rework = commands.finish(robin("deliver", "--title", "Run the tests", "--body", "Second words.", "--note", "Done."))
    open_the_waiting_delivery(page)
    expect(page.locator(".removed")).to_have_text("-First words.")
    press(page, page.get_by_role("button", name="Approve"))
    expect(page.get_by_role("img", name="then verified, where it is now")).to_have_count(3, timeout=30_000)
    assert commands.finish(robin("show", rework.operations[-1]["id"])).states == [("comment", "verified")]
    (pull,), (comment,) = project.pulls(), project.comments(1)
    assert (pull["head"]["sha"], "Second words." in pull["body"], comment["body"][-5:]) == (commit, True, "Done.")
    assert len(project.front.writes()) == 5

    press(page, page.get_by_role("button", name="Sign out"))
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_denial_and_its_reason_reach_the_worker_that_waits(project, robin, page):
    project.commit()
    delivery = ("deliver", "--title", "Add a limit", "--body", "The body.")
    waiting = robin(*delivery, "--wait")
    for _ in range(300):
        page.reload()
        if page.get_by_text("awaiting approval").count():
            break
        page.wait_for_timeout(100)
    open_the_waiting_delivery(page)
    press(page, page.get_by_label("Reason"), "A")
    page.keyboard.type("dd a test.\nThen ask again.")
    press(page, page.get_by_role("button", name="Deny"))
    expect(page.get_by_role("heading", level=1)).to_contain_text("denied")
    told = commands.finish(waiting)
    assert (told.code, told.operations[0]["message"]) == (3, "Add a test.\nThen ask again.")
    assert project.front.writes() == []


def test_a_workers_script_stays_text_and_long_words_fit_a_narrow_screen(project, robin, page):
    script = "<script>alert(1)</script><img src=x onerror=alert(2)>"
    project.git("switch", "--create", "w" * 90)
    project.commit({"n" * 200: script + "x" * 500}, script)
    id = commands.finish(robin("deliver", "--title", script, "--body", script + "y" * 500)).operations[0]["id"]
    page.set_viewport_size({"width": 320, "height": 700})
    for address in (page.url, f"{page.url}deliveries/{id}"):
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.get_by_role("main").inner_text().count(script) == 5
    assert page.locator("script, main img").count() == 0


def test_a_workers_link_leads_to_its_delivery_and_no_other_port_gets_the_cookie(project, broker_process, robin, page):
    project.commit()
    (link,) = re.findall(r"http://\S+/deliveries/\w+", " ".join(commands.finish(robin("push")).json["notices"]))
    page.goto(link)
    page.get_by_label("Approver's token").fill(broker_process.grant("lin", "approver"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    assert len(page.context.cookies(page.url)) == 1
    with proxy(broker_process.port) as neighbour, page.context.new_page() as tab:
        for path in ("/", "/s/", f"/s/{'0' * 32}/"):
            neighbour.answer_next("GET", path, 200)
            assert "cookie" not in tab.goto(neighbour.url + path).request.all_headers()
