"""Our estimators against Keras's own `fit`, on one thread and under a time-out."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TRAINERS = {
    "plain": "fused",
    "warm-up": "general",
    "accumulation": "general",
    "mixed-float16": "general",
    "branching-activation": "general",
    "dropout-off": "general",
    "dropout-seed": "general",
    "dropout-on": "general",
    "float64": "keras",
    "summed-loss": "general",
    "batch-metric": "general",
    "batch-layer": "general",
    "sparse-on-linear": "general",
    "sparse-smoothing": "general",
    "f1-by-class": "fused",
    "partial-metric": "general",
    "batch-norm": "fused",
    "batch-norm-first": "fused",
    "frozen-batch-norm": "general",
    "crossentropy": "general",
}


def trainers_used(cases):
    """The program ends itself when a case hangs."""
    command = [sys.executable, Path(__file__).with_name("differential.py"), *map(str, cases)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=3_600)
    outcomes = dict(json.loads(line).popitem() for line in done.stdout.splitlines())
    assert done.returncode == 0, f"after {list(outcomes)}:\n{done.stderr[-3000:]}"
    failures = [f"{case}: {outcome}" for case, outcome in outcomes.items() if "\n" in outcome]
    assert not failures, "\n".join(failures)
    return outcomes


@pytest.mark.slow
def test_hard_and_random_models_train_as_in_keras():
    used = trainers_used([*TRAINERS, *range(6)])
    assert {case: used.pop(case) for case in TRAINERS} == TRAINERS
    assert {"fused", "general"} <= set(used.values())


@pytest.mark.long
def test_many_random_models_train_as_in_keras():
    assert set(trainers_used(range(6, 206)).values()) == {"fused", "general", "keras"}
