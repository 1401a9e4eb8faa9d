"""Runs the classic studies, and writes what was published beside what is measured.

With names as arguments, runs only those and keeps the other rows of results/classics.csv.
"""

import shutil
import sys
import time
from pathlib import Path

import pandas as pd

import bakeoff
from bakeoff.study import builtin_studies, read_source

TABLE, FIGURES = Path("results/classics.csv"), Path("results/classics")
SLOW = "reuters-classic"
GALLERY = Path("docs/classics.md")


def classics() -> list[str]:
    described = {name: read_source(name)[0]["description"] for name in builtin_studies()}
    return [name for name, text in described.items() if text.startswith("Classic")]


def _accuracy_by_repeat(run: bakeoff.Run, model: str) -> str:
    if "repeat" not in run.predictions:
        return ""
    rows = run.predictions[run.predictions["model"] == model]
    scores = (rows["truth"] == rows["prediction"]).groupby(rows["repeat"]).mean()
    return " ".join(f"{score:.2f}" for score in scores)


def measure(name: str) -> pd.DataFrame:
    run = bakeoff.run(name, out=f"results/runs/{name}", fresh=True, quiet=True)
    print(f"{name}: {run.verdict}")
    # The gallery names its figures as <study>--<figure>.
    for figure in (run.path / "figures").iterdir():
        if (wanted := FIGURES / f"{name}--{figure.name}").as_posix() in GALLERY.read_text():
            shutil.copy(figure, wanted)
    details, specs = run.details["models"], run.facts["study"]["models"]
    summary = run.summary[run.summary["model"].isin(specs)]  # without the blend
    losses = [details[model]["curves"].get("training loss", {}) for model in summary["model"]]
    return summary[["study", "model", "metric"]].assign(
        published=[specs[model]["published"] for model in summary["model"]],
        measured=summary["score"],
        by_seed=[_accuracy_by_repeat(run, model) for model in summary["model"]],
        scored_on="test rows" if run.facts["held_out"] else "training rows",
        last_training_loss=[next(reversed(curve.values()), None) for curve in losses],
        seconds=(summary["search_seconds"] + summary["fit_seconds"]).round(1),
    )


def main(names: list[str]) -> None:
    began = time.monotonic()
    FIGURES.mkdir(parents=True, exist_ok=True)
    tables = [measure(name) for name in names or classics() if names or name != SLOW]
    if TABLE.exists():
        earlier = pd.read_csv(TABLE, dtype={"model": str})
        tables.append(earlier[~earlier["study"].isin(pd.concat(tables)["study"])])
    table = pd.concat(tables).astype({"published": float}).sort_values("study", kind="stable")
    table.to_csv(TABLE, index=False, float_format="%.4g")
    print(f"Wrote {TABLE} after {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main(sys.argv[1:])
