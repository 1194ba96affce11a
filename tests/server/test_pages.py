"""The pages, in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

POSSUMS = Path(__file__).parents[2] / "examples" / "possums"
MARKUP = "<img src=x onerror=alert(1)>"
SLOW = """
import pathlib, time

def wait(rows):
    while not pathlib.Path(__file__).with_name("go").exists():
        time.sleep(0.02)
    return rows
"""


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        stop = pytest.fail if os.environ.get("BREWERY_TEST_REQUIRE_SERVERS") == "1" else pytest.skip
        stop("chromium is not installed; `.ci/servers install` gets it")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        # Chromium's sandbox does not work for root.
        yield playwright.chromium.launch(executable_path=chromium, args=flags, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(project, browser):
    """The test fails on any error in a script, breach of the policy, or request that leaves the server."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda sent: is_proper(sent, project) or faults.append(sent.url))
        yield page
        assert context.cookies() == []
    assert faults == []


def is_proper(request, project):
    return request.url.startswith(project.url) and project.token not in request.url + request.headers.get("referer", "")


def sign_in(page, project):
    page.goto(f"{project.serve().url}/#token={project.token}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_possums_run_to_the_end(page, project):
    shutil.copytree(POSSUMS, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".brewery", "*.db*"))
    sign_in(page, project)
    press(page, "Run possums")
    assert project.token not in page.url
    press(page, "Start run")
    expect(page.locator(".heading .badge")).to_have_text("Succeeded")

    page.locator(".node", has_text="tail_lengths").get_by_role("link").click()
    expect(page.get_by_role("columnheader", name="average_tail_length")).to_be_visible()
    page.locator(".node", has_text="report").get_by_role("link").click()
    expect(page.get_by_role("log")).to_contain_text("Female possums in Victoria have tails of")

    page.locator(".node", has_text="5 items").get_by_role("link").click()
    page.get_by_role("link", name="possum_2.csv").click()
    press(page, "Show rows before and after each step")
    expect(page.locator("th.added").first).to_contain_text("case_num")

    page.locator(".trail").get_by_role("link", name="possums").click()
    expect(page.locator(".grid tbody .succeeded")).to_have_count(5)


def test_parameters_live_log_cancel_and_resume(page, project):
    project.write("parameters.yaml", {"parameters": {"who": {"default": "nobody"}}})
    project.workflow("a", 'seq 1200; echo "hello $who $more"; until [ -e go ]; do sleep 0.02; done')
    sign_in(page, project)
    press(page, "Run a")
    page.get_by_label("who").fill("you")
    page.get_by_text("Other parameters").click()
    page.get_by_placeholder("NAME=VALUE").fill("more=a=b")
    press(page, "Start run")
    expect(page.get_by_role("log").get_by_text("hello you a=b")).to_be_attached()
    page.wait_for_function("(log) => log.scrollTop > 1000", arg=page.get_by_role("log").element_handle())
    press(page, "Cancel")
    press(page, "Resume")
    project.write("go", "")
    press(page, "Resume run")
    expect(page.locator(".heading .title")).to_have_text("a #2Succeeded")


def test_a_running_job_shows_its_progress(page, project):
    project.write("job/slow.py", SLOW)
    project.workflow("a", project.job("n\n1\n", [{"call": {"function": "slow:wait"}}]))
    sign_in(page, project)
    page.goto(f"{project.url}/#/runs/{project.start('a')}")
    expect(page.locator(".step").get_by_role("progressbar")).to_be_visible()
    project.write("job/go", "")
    expect(page.locator(".step .badge")).to_have_text("Succeeded")
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_markup_stays_text(page, project):
    job = project.job(
        f"n,{MARKUP}\n1,{MARKUP}\n{MARKUP},x\n2,y\n", [{"cast": {"mapping": {"n": "int"}}}], rejects={"table": "r.csv"}
    )
    inner = project.bash(MARKUP, f"echo '{MARKUP}'; false")
    group = {"name": "a/b", "type": "group", "for_each": {"items": [MARKUP]}, "steps": [inner], "depends_on": ["job"]}
    project.workflow("a", job, group, description=MARKUP)
    sign_in(page, project)
    expect(page.locator("td.main")).to_contain_text(MARKUP)
    page.goto(f"{project.url}/#/runs/{project.ended(project.start('a'))['id']}")
    page.locator(".instances a", has_text=MARKUP).click()
    page.locator(".graph").nth(1).get_by_role("link").click()
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    page.get_by_title("job", exact=True).click()
    press(page, "Show rows before and after each step")
    for title in ("First rejected rows", "Before"):
        expect(page.locator(".data", has_text=title).get_by_role("cell", name=MARKUP).first).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)


def test_signing_in_and_out_and_the_empty_pages(page, project):
    page.goto(project.serve().url)
    for token, shown in (("wrong", "That token is not this server's"), (project.token, "No workflows yet")):
        page.get_by_label("Token").fill(token)
        press(page, "Sign in")
        expect(page.get_by_text(shown)).to_be_visible()
    pages = {
        "runs": "No runs yet",
        "jobs": "No jobs yet",
        "api": "/api/runs/{id}/cancel",
        "runs/7": "there is no run 7",
    }
    for path, shown in pages.items():
        page.goto(f"{project.url}/#/{path}")
        expect(page.get_by_text(shown)).to_be_visible()
    press(page, "Sign out")
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
