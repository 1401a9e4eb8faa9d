"""The report and the dashboard, in a real browser."""

import re
import shutil
import urllib.request
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import sync_playwright

from faulty import Faulty
from helpers import ROOT, churn_table, cli, compare, ended_trials, start, wait_for

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not program:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def visit(browser, address, width=1_200):
    page, errors, requests = browser.new_page(viewport={"width": width, "height": 900}), [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on(
        "request", lambda request: request.url.startswith("http") and requests.append(request.url)
    )
    # The dashboard asks for web fonts. They are answered here, so that nothing leaves the machine.
    page.route(
        re.compile(r"https?://(?!127\.0\.0\.1)"),
        lambda route: route.fulfill(body="", content_type="text/css"),
    )
    page.goto(address)
    return page, errors, requests


def test_the_report_is_whole_offline_and_fits_a_phone(browser, churn_run):
    shutil.copy(churn_run.path / "report.html", "alone.html")
    page, errors, requests = visit(browser, Path("alone.html").absolute().as_uri(), width=390)
    text = page.inner_text("body")
    for words in (
        churn_run.verdict,
        "Paired gaps",
        "Which columns matter",
        "Learning curves",
        "Best so far",
        "Which parameters matter",
        "The main parameters of mlp",
        "The main parameters of xgboost",
        "bakeoff.load(",
        "How the data was read",
        "tensorflow",
    ):
        assert words in text
    tried = churn_run.trials.query("model == 'linear'")["C"]
    assert f"{tried.min():.4g} to {tried.max():.4g}" in text
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(list((churn_run.path / "figures").iterdir())) >= 7
    assert min(widths) > 300
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert (errors, requests) == ([], [])
    assert "<table" in churn_run._repr_html_()


def test_users_text_stays_text_and_failures_are_grouped(browser, churn_run):
    label, name = "<img src=x onerror=alert(1)>", r"$\bad{$ </td><script>"
    frame = (
        churn_table(120)[["age", "charge", "churn"]]
        .rename(columns={"age": name})
        .replace("Yes", label)
    )
    faults = {
        "estimator": Faulty(),
        "search": "grid",
        "params": {"fault": ["none", "raise"], "C": [1, 2]},
    }
    run = compare(frame, target="churn", models={"own": faults}, trials=4, out="run")
    assert cli("report", "run").returncode == 0
    page, errors, requests = visit(browser, (run.path / "report.html").as_uri())
    text = page.inner_text("body")
    assert label in text
    assert name in text
    assert re.search(r"<b>no good</b>\s+2", text)
    assert (errors, requests, page.locator("script").count()) == ([], [], 0)
    assert cli("report", "run", churn_run.path, "-o", "both").returncode == 0
    assert len(Path("both/across.csv").read_text().splitlines()) == 1 + 1 + 4
    assert churn_run.verdict in visit(browser, Path("both/across.html").absolute().as_uri())[
        0
    ].inner_text("body")


def test_the_dashboard_shows_a_live_run_on_loopback(browser):
    churn_table().to_csv("rows.csv", index=False)
    shutil.copy(ROOT / "tests/faulty.py", ".")
    Path("live.toml").write_text(
        'budget = 200\n[data]\npath = "rows.csv"\ntarget = "churn"\n[models.slow]\nestimator = "faulty:Faulty"\n'
        "params = { pause = 0.1, C = { low = 0.1, high = 9.0 } }"
    )
    run, dashboard = start("run", "live.toml", "--out", "run", "--workers", 1), None
    try:
        wait_for(lambda: ended_trials("run"))
        dashboard = start("dashboard", "run", "--port", 0)
        address = re.search(r"http\S+", dashboard.stdout.readline())[0]
        assert {link.laddr.ip for link in psutil.Process(dashboard.pid).net_connections()} == {
            "127.0.0.1"
        }
        page, errors, _ = visit(browser, address)
        page.get_by_text("live: slow").click()
        page.get_by_text("Best Trial").first.wait_for()
        assert errors == []
        before = len(ended_trials("run"))

        def poll_hard():
            assert b'"seconds"' in urllib.request.urlopen(f"{address}api/studies/1").read()
            return len(ended_trials("run")) >= before + 3

        wait_for(poll_hard)
        assert run.poll() is None
    finally:
        for process in filter(None, (run, dashboard)):
            process.terminate()
            process.communicate()
