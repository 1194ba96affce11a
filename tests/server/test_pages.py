"""The pages, in headless Chromium."""

import os
import re
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from brewery.manifest.options import LoadOptions
from brewery.workflow.history.database import HistoryDatabase
from brewery.workflow.history.recorder import Recorder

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
    with browser.new_context(timezone_id="Europe/Paris") as context:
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


def visit(page, project, path):
    page.goto(f"{project.url}/#/{path}")


def test_signing_out_clears_every_tab(page, project):
    project.workflow("a", project.job("n\nprivate\n"))
    sign_in(page, project)
    press(page, "Run a")
    expect(page.get_by_role("dialog")).to_be_visible()
    other = page.context.new_page()
    visit(other, project, "jobs?path=job")
    press(other, "Preview rows")
    expect(other.get_by_role("cell", name="private")).to_be_visible()
    third = page.context.new_page()
    visit(third, project, "runs")
    press(third, "Sign out")
    for tab in (page, other):
        expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()
        expect(tab.locator("dialog, table")).to_have_count(0)


def test_a_link_with_an_old_token_leaves_the_good_one(page, project):
    sign_in(page, project)
    expect(page.get_by_text("No workflows yet")).to_be_visible()
    other = page.context.new_page()
    other.goto(f"{project.url}/#token=old")
    expect(other.get_by_text("No workflows yet")).to_be_visible()


def test_going_back_closes_a_dialog(page, project):
    project.workflow("a", "true")
    sign_in(page, project)
    page.get_by_role("link", name="a", exact=True).click()
    press(page, "Run")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)


def test_the_form_follows_the_environment_and_a_new_run_keeps_the_values(page, project):
    project.write("parameters.yaml", {"parameters": {"day": {"required": True}, "limit": {"type": "int"}}})
    project.write("environments/prod.yaml", {"day": "mon"})
    project.workflow("a", 'echo "$day $limit"')
    sign_in(page, project)
    page.get_by_role("button", name="Run a").evaluate("(button) => { button.click(); button.click(); }")
    page.get_by_label("limit").fill("x")
    page.get_by_label("Environment").select_option("prod")
    expect(page.get_by_label("day")).to_have_attribute("placeholder", "mon")
    press(page, "Start run")
    expect(page.get_by_role("alert")).to_contain_text("'limit' must be of type int")
    expect(page.locator("dialog")).to_have_count(1)
    page.get_by_label("limit").fill("5")
    press(page, "Start run")
    press(page, "New run")
    press(page, "Start run")
    expect(page.locator(".heading .title")).to_have_text("a #2Succeeded")
    expect(page.get_by_role("log")).to_contain_text("mon 5")


def test_runs_show_their_dates_and_failed_steps_and_can_be_filtered_by_day(page, project):
    project.workflow("a", project.bash("load", "false"), trigger={"type": "schedule", "cron": "0 12 15 6 *"})
    sign_in(page, project)
    for _ in range(2):
        project.ended(project.start("a"))
    with closing(HistoryDatabase(project.root)) as database:
        database.update_run(1, {"started_at": datetime(2021, 3, 4, 23, 30, tzinfo=UTC).timestamp()})
    expect(page.locator("tbody")).to_contain_text("15 Jun 2030, 14:00")
    expect(page.locator("tbody")).to_contain_text("at load")
    visit(page, project, "workflows/a")
    expect(page.locator(".axis td").first).to_have_text("5 Mar")
    visit(page, project, "runs")
    page.get_by_label("To", exact=True).fill("2021-03-04")
    expect(page.get_by_text("No runs on these days")).to_be_visible()
    page.get_by_label("To", exact=True).fill("2021-03-05")
    expect(page.locator("tbody tr")).to_have_text([re.compile("a #1Failed at load5 Mar 2021, 00:30")])


def test_the_failed_step_and_item_of_a_large_run_are_in_view(page, project):
    steps = [{"name": f"s{n}", "type": "action", "action": "log", "depends_on": [f"s{n - 1}"][:n]} for n in range(14)]
    items = {"items": [f"{'long/' * 30}{n}.csv" for n in range(9)]}
    last = project.bash("each", "[[ $item != *8.csv ]]", for_each=items, depends_on=["s13"])
    project.workflow("a", *steps, last)
    sign_in(page, project)
    visit(page, project, f"runs/{project.ended(project.start('a'))['id']}")
    expect(page.locator(".instances a")).to_have_text([re.compile("/8.csv$")])
    expect(page.locator(".instances a")).to_be_in_viewport()
    page.get_by_label("Find an item").press_sequentially("3.csv")
    expect(page.locator(".instances a")).to_have_text([re.compile("/3.csv$")])
    expect(page.get_by_label("Find an item")).to_have_value("3.csv")


def test_a_long_log_says_that_it_pauses_and_a_run_that_it_is_cancelling(page, project):
    project.workflow("a", "seq 5100; until [ -e go ]; do sleep 0.02; done")
    sign_in(page, project)
    run = project.start("a")
    visit(page, project, f"runs/{run}")
    expect(page.get_by_text("The log has reached 5,000 lines")).to_be_visible()
    project.write("go", "")
    expect(page.locator(".log > div").last).to_contain_text("5100")
    expect(page.get_by_text("The log has reached")).to_be_hidden()

    # This run lives in the test, which does not heed a cancel.
    stubborn = Recorder("workflow", "a", project.root / "workflows/a.yaml", LoadOptions())
    visit(page, project, f"runs/{stubborn.id}")
    press(page, "Cancel")
    expect(page.locator(".heading .badge")).to_have_text("Cancelling")
    stubborn.finish("cancelled")
    expect(page.locator(".heading .badge")).to_have_text("Cancelled")


def test_a_job_asks_for_parameters_and_shows_its_plan_and_the_rows_before_a_failure(page, project):
    steps = [{"filter": {"expr": "n != '{{ param:other }}'"}}, {"cast": {"mapping": {"n": "int"}}}]
    sign_in(page, project)
    visit(page, project, "jobs")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    project.job('n\n"a\u200bb\t "\n', steps)
    page.get_by_role("link", name="job", exact=True).click()
    page.locator("[name=other]").fill("z")
    press(page, "Preview rows")
    expect(page.get_by_role("alert")).to_contain_text("step 2 (cast)")
    expect(page.get_by_role("cell")).to_have_text(["aU+200Bb\\t·"] * 2)
    expect(page.locator(".card", has_text="brewery explain")).to_contain_text("step 1 (filter)")


def test_an_incremental_job_shows_what_it_has_loaded(page, project):
    project.workflow("a", project.job("n\n1\n2\n"))
    source = {"type": "csv", "extract": {"table": "in*.csv", "incremental": "files"}}
    project.write("job/sources.yaml", {"sources": {"a": source}})
    project.write("job/destinations.yaml", {"destinations": {"b": {"type": "csv", "load": {"table": "out.csv"}}}})
    sign_in(page, project)
    assert project.ended(project.start("a"))["state"] == "succeeded"
    visit(page, project, "jobs?path=job")
    expect(page.locator(".card", has_text="Loaded so far")).to_contain_text(re.compile("Rows2.*Files1.*in.csv"))


def test_resuming_an_overtaken_run_names_the_later_one_and_shows_what_was_kept(page, project):
    project.workflow("a", "true", project.bash("second", "test -e go", depends_on=["step1"]))
    sign_in(page, project)
    project.ended(project.start("a"))
    project.write("go", "")
    project.ended(project.start("a"))
    visit(page, project, "runs/1")
    press(page, "Resume")
    press(page, "Resume run")
    page.get_by_label("Resume even though run #2 came later").check()
    assert len(project.get("runs")) == 2
    press(page, "Resume run")
    expect(page.locator(".heading .title")).to_have_text("a #3Succeeded")
    expect(page.locator(".node.kept strong")).to_have_text(["step1"])
    visit(page, project, "workflows/a")
    expect(page.locator(".grid .kept")).to_have_count(1)


def test_triggers_of_the_project_and_handlers_have_places_of_their_own(page, project):
    project.workflow("a", "false", on_failure=[project.bash("alert", "true")])
    project.write("triggers.yaml", {"triggers": [{"name": "yearly", "type": "cron", "cron": "0 12 15 6 *"}]})
    sign_in(page, project)
    expect(page.locator("tr", has_text="yearly")).to_contain_text("15 Jun 2030, 14:00")
    project.write("triggers.yaml", "triggers: [")
    expect(page.get_by_role("alert")).to_contain_text("not valid YAML")
    visit(page, project, f"runs/{project.start('a')}")
    expect(page.locator(".card", has_text="After the run").locator(".node strong")).to_have_text(["alert"])


def test_resuming_asks_before_it_appends_again(page, project):
    step = project.job("n\n1\n") | {"depends_on": "gate"}
    project.write("job/destinations.yaml", "destinations: {b: {type: csv, load: {table: out.csv, mode: append}}}")
    project.workflow("a", project.bash("gate", "test -e go", on_failure="continue"), step)
    sign_in(page, project)
    project.ended(project.start("a"))
    project.write("go", "")
    assert project.http.post("/api/runs/1/resume").status_code == 409
    visit(page, project, "runs/1")
    press(page, "Resume")
    expect(page.locator("dialog")).to_contain_text("Rows were appended by job")
    page.get_by_label("Keep those rows").check()
    press(page, "Resume run")
    expect(page.locator(".heading .title")).to_have_text("a #2Succeeded")
    assert (project.root / "job/out.csv").read_text() == "n\n1\n"
