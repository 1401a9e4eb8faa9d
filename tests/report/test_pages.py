"""The report and the dashboard, in a real browser."""

import re
import shutil
import urllib.request
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import sync_playwright

import bakeoff
from faulty import Faulty
from helpers import ROOT, churn_table, cli, compare, ended_trials, needs, start, wait_for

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


def assert_fits_a_phone(page):
    """No figure shrinks so far that its labels cannot be read, and every contents link leads somewhere."""
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert min(scales) > 0.58
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate(
        "[...document.querySelectorAll('nav a')].every(link => document.querySelector(link.hash))"
    )


def text_on_a_phone(browser, path):
    page, errors, requests = visit(browser, path.absolute().as_uri(), width=390)
    assert_fits_a_phone(page)
    assert (errors, requests) == ([], [])
    return page.inner_text("body")


@pytest.mark.slow
def test_a_suite_with_a_regression_a_rare_class_a_failed_model_and_repeats(browser):
    frame = churn_table(400)
    frame.assign(churn=(frame["churn"] == "Yes") & (frame["age"] > 72)).to_csv(
        "rare.csv", index=False
    )
    datasets = [
        {"path": "rare.csv", "target": "churn", "false_negative_cost": 10},
        {"builtin": "diabetes", "repeats": 2},
    ]
    models = {"linear": {}, "broken": {"estimator": Faulty(), "params": {"fault": "raise"}}}
    suite = bakeoff.suite(datasets, models=models, trials=2, folds=2, quiet=True)
    text = text_on_a_phone(browser, suite.path / "report.html")
    for words in (
        suite.verdict,
        "Critical differences",
        "Rank against time",
        "broken failed on rare and counts as last",
    ):
        assert words in text
    page = visit(browser, (suite.path / "report.html").absolute().as_uri())[0]
    page.get_by_role("link", name="diabetes").first.click()
    assert "The worst rows" in page.inner_text("body")
    assert "prediction intervals of linear cover" in text_on_a_phone(
        browser, suite.path / "diabetes/report.html"
    )
    rare = text_on_a_phone(browser, suite.path / "rare/report.html")
    for words in (
        "Use linear, because it is the only model that did not fail",
        "The probabilities of linear",
        "false alarms",
    ):
        assert words in rare


@pytest.mark.slow
def test_the_reuters_page_names_topics_and_words(browser):
    needs("reuters.npz")
    run = bakeoff.run("reuters", models="linear", trials=1, quiet=True)
    run.ablate(params={"C": [0.001]}, budget=1, quiet=True)
    text = text_on_a_phone(browser, run.path / "report.html")
    assert re.search(r"most confused pairs.*\sacq\s+earn\s+\d+", text, re.DOTALL)
    for words in ("Which words matter to linear", "C 0.001 is worse"):
        assert words in text


def test_the_report_is_whole_offline_and_fits_a_phone(browser, churn_run):
    shutil.copy(churn_run.path / "report.html", "alone.html")
    page, errors, requests = visit(browser, Path("alone.html").absolute().as_uri(), width=390)
    text = page.inner_text("body")
    for words in (
        churn_run.verdict,
        "Paired gaps",
        churn_run.advice,
        "Which columns matter",
        "Learning curves",
        "The best score so far",
        "What was tried for mlp",
        "What was tried for xgboost",
        "Thresholds",
        "bakeoff predict ",
        "bakeoff.load(",
        "How the data was read",
        "tensorflow",
    ):
        assert words in text
    tried = churn_run.trials.query("model == 'linear'")["C"]
    assert f"{tried.min():.4g} ({(tried == tried.min()).sum()})" in text
    assert page.locator("figure").count() == len(list((churn_run.path / "figures").iterdir())) >= 7
    assert "activations that were searched" not in text
    assert_fits_a_phone(page)
    assert (errors, requests) == ([], [])
    assert "<table" in churn_run._repr_html_()


@pytest.mark.slow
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


@pytest.mark.slow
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
