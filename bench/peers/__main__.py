"""python -m peers [PART[:WORD]...]: measures what results/performance/PART.csv still lacks.

With a word, only the cases that have it among their keys.
"""

import sys

from peers import (
    automl,
    commands,
    decisions,
    epochs,
    grid,
    keras_code,
    responsiveness,
    reuters,
    scale,
)
from peers.harness import measure_missing

PARTS = {
    "epochs": epochs.cases,
    "grid": grid.cases,
    "keras": keras_code.cases,
    "keras-memory": keras_code.memory_cases,
    "thresholds": decisions.threshold_cases,
    "intervals": decisions.interval_cases,
    "serving": decisions.serving_cases,
    "commands": commands.cases,
    "reuters": reuters.cases,
    "responsiveness": responsiveness.cases,
    "scale": scale.cases,
    "automl": automl.cases,
}

for wanted in sys.argv[1:] or PARTS:
    part, *words = wanted.split(":")
    if part not in PARTS:
        sys.exit(f"unknown part {part!r}; choose from {', '.join(PARTS)}")
    measure_missing(part, PARTS[part](), words)
    if part == "automl":
        automl.summarise()
