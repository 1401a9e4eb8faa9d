"""Writes the results of a comparison: its CSV reports, details.json and run.json."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bakeoff.atomic import write_atomically
from bakeoff.judge.comparison import Comparison
from bakeoff.judge.verdict import sentence
from bakeoff.machine import package_versions
from bakeoff.runs.csv_text import to_csv
from bakeoff.runs.details import Details
from bakeoff.runs.folder import DETAILS, FACTS, write_json
from bakeoff.runs.identity import as_json_values
from bakeoff.runs.tables import Contest, Tables


def save_results(
    place: Path, comparison: Comparison, contests: list[Contest], circumstances: dict[str, Any]
) -> None:
    """`circumstances` join the other facts in run.json."""
    tables = Tables(comparison, contests)
    summary, comparisons = tables.summary(), tables.comparisons()
    write_atomically(place / "summary.csv", to_csv(summary))
    write_atomically(place / "comparisons.csv", to_csv(comparisons))
    write_atomically(place / "trials.csv", to_csv(tables.trials()))
    write_atomically(place / "predictions.csv", to_csv(tables.predictions()))

    models = {name: tables.contests[name][0].outcome.details for name in tables.answers}
    write_atomically(
        place / DETAILS, json.dumps(Details(comparison).of_data() | {"models": models})
    )

    facts = {
        "verdict": sentence(
            summary, comparisons, comparison.metric, comparison.held_out, tables.evidence
        ),
        "best": next(iter(summary["model"][summary["best"]]), None),
        "held_out": comparison.held_out,
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "study": as_json_values(comparison.study.model_dump() | {"metric": comparison.metric.name}),
        "versions": package_versions(),
        **circumstances,
        "target": asdict(comparison.dataset.target),
        "schema": asdict(comparison.dataset.schema),
    }
    write_json(place / FACTS, facts)
