"""Runs the docs' examples. Blocks marked `console` or `py` need other machines, and are not run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bakeoff
from helpers import ROOT, churn_table

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(
        r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_examples(page, tmp_path):
    churn_table().to_csv("churn.csv", index=False)
    names = {"__name__": "example"}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in blocks(page):
        if language == "sh":
            done = subprocess.run(
                ["bash", "-ec", code],
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout + done.stderr
        elif language == "toml":
            Path("study.toml").write_text(code)
            if "[[datasets]]" in code:
                assert not bakeoff.suite("study.toml", report=False).has_failures
            else:
                assert bakeoff.run("study.toml", report=False).summary["error"].isna().all()
        else:
            exec(code, names)
    for name, function in names.items():
        if name.startswith("test_"):
            function(tmp_path / name)
    if "run" in names:
        assert names["run"].summary["error"].isna().all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ], link
