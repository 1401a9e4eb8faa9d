"""Chooses the built-in portfolios from what record_configurations.py has recorded.

As in TabRepo (Salinas and Erickson 2023), blends are replayed from stored out-of-fold predictions.
Each next configuration is the one that most lowers the blend's error over the tables, for its time.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bakeoff.metrics.blending import blend_weights
from bakeoff.metrics.metric import get_metric
from bakeoff.study import ALL_MODELS
from record_configurations import Record, read_record
from tables import development_tables

OUTPUT = Path(__file__).parent / "bakeoff/models/portfolios.json"
_LENGTH_ALONE, _LENGTH_TOGETHER = 6, 24
_ROWS = 1_500
Key = tuple[str, str]


class Replay:
    """One table. Weights are fitted on half of its rows and scored on the other, both ways round."""

    def __init__(self, record: Record) -> None:
        assert record.truth
        self.record, self.known = record, record.truth
        self.metric = get_metric("rmse" if self.known.task == "regression" else "log_loss")
        self.halves = np.array_split(np.random.default_rng(0).permutation(len(self.known.truth)), 2)
        self._errors: dict[frozenset[Key], float] = {}
        usual = np.median(list(record.seconds.values()))
        self.costs = {key: seconds / usual for key, seconds in record.seconds.items()}

    def log_error(self, keys: Sequence[Key]) -> float:
        if frozenset(keys) not in self._errors:
            outputs, mean = (
                [self.record.outputs[key] for key in keys],
                np.zeros_like(self.known.outputs),
            )
            for fitted, scored in (self.halves, self.halves[::-1]):
                rows = fitted[:_ROWS]
                weights = blend_weights(
                    self.known.take(rows), [part[rows] for part in outputs], self.metric.name, 8
                )
                mean[scored] = sum(
                    weight * part[scored]
                    for weight, part in zip(weights, outputs, strict=True)
                    if weight
                )
            self._errors[frozenset(keys)] = float(
                np.log(self.metric.score(replace(self.known, outputs=mean)))
            )
        return self._errors[frozenset(keys)]


def _cost(key: Key, tables: Sequence[Replay]) -> float:
    return float(np.exp(np.mean([np.log(table.costs[key]) for table in tables])))


def choose(candidates: Sequence[Key], tables: Sequence[Replay], length: int) -> list[Key]:
    def error(keys: Sequence[Key]) -> float:
        return float(np.mean([table.log_error(keys) for table in tables]))

    # The first must be quick, since it is all that a very small budget gets.
    quick = sorted(candidates, key=lambda key: _cost(key, tables))[: max(1, len(candidates) // 2)]
    chosen = [min(quick, key=lambda key: error([key]))]
    while len(chosen) < min(length, len(candidates)):
        now = error(chosen)
        gains = {key: now - error([*chosen, key]) for key in candidates if key not in chosen}
        chosen.append(
            max(gains, key=lambda key: gains[key] / _cost(key, tables) ** (0.5 * (gains[key] > 0)))
        )
    return chosen


def main() -> None:
    records = {name: record for name in development_tables() if (record := read_record(name))}
    replays = {name: Replay(record) for name, record in records.items()}
    portfolios: dict[str, dict[str, list[tuple[str, str, float]]]] = {}
    for size in ("small", "large"):
        tables = [replay for replay in replays.values() if replay.record.size == size]
        keys = list(tables[0].record.outputs)
        chosen = {
            family: choose([key for key in keys if key[0] == family], tables, _LENGTH_ALONE)
            for family in ALL_MODELS
        }
        together = choose(keys, tables, _LENGTH_TOGETHER)
        chosen["all"] = together + [
            own[0] for own in chosen.values() if own[0][0] not in dict(together)
        ]
        portfolios[size] = {
            who: [(*key, round(_cost(key, tables), 2)) for key in own]
            for who, own in chosen.items()
        }
        for length in (1, 2, 4, 8, 16):
            ratios = [
                table.log_error(together[:length]) - table.log_error(keys) for table in tables
            ]
            print(
                f"{size}: the first {length} have {np.exp(np.mean(ratios)):.3f} of the error of all {len(keys)}"
            )
    OUTPUT.write_text(
        json.dumps(portfolios).replace("]], ", "]],\n  ").replace("}, ", "},\n ") + "\n",
        encoding="utf-8",
    )


if __name__ == "__main__":
    main()
