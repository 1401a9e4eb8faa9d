"""An ensemble: weighted pipelines of any families. Every exported model is one, in a folder of its own."""

import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from bakeoff.arrays import Array
from bakeoff.data.features import Features
from bakeoff.errors import BadInput
from bakeoff.metrics.blending import with_temperature
from bakeoff.migration import upgraded_manifest
from bakeoff.models.encoding import Encoder
from bakeoff.models.intervals import Intervals
from bakeoff.models.pipeline import Pipeline
from bakeoff.models.registry import FAMILY_FILE, family_files, stored_family
from bakeoff.processes import usable_cores

Files = dict[str, bytes]
"""Saved models travel between processes as the contents of their files, by name."""
MANIFEST, INTERVALS = "model.json", "intervals"
_ROWS_AT_ONCE, _ROWS_FOR_THREADS = 16_384, 200


@dataclass(frozen=True)
class SavedPipeline:
    family: str
    files: Files
    """By what follows the member's name."""

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        with TemporaryDirectory() as folder:
            pipeline.save(Path(folder, "member"))
            paths = Path(folder).glob("member*")
            files = {path.name.removeprefix("member"): path.read_bytes() for path in paths}
        return cls(pipeline.family.name, files | family_files(pipeline.family))


def ensemble_files(
    members: Sequence[SavedPipeline],
    weights: Sequence[float],
    threshold: float,
    temperature: float = 1.0,
) -> Files:
    files = {
        f"member-{index}{ending}": content
        for index, member in enumerate(members)
        for ending, content in sorted(member.files.items())
    }
    manifest = {
        "members": [
            {"family": member.family, "weight": weight}
            for member, weight in zip(members, weights, strict=True)
        ],
        "threshold": threshold,
        "temperature": temperature,
        "checksums": {name: _checksum(content) for name, content in files.items()},
    }
    return {MANIFEST: json.dumps(manifest, indent=2).encode()} | files


def interval_files(spreads: Sequence[SavedPipeline], scores: Array, lowest: Array) -> Files:
    np.savez(packed := io.BytesIO(), scores=scores, lowest=lowest)
    return {f"{INTERVALS}.npz": packed.getvalue()} | {
        f"{INTERVALS}-{index}{ending}": content
        for index, spread in enumerate(spreads)
        for ending, content in sorted(spread.files.items())
    }


def with_files(files: Files, more: Files) -> Files:
    """An ensemble's files, with more that its manifest lists."""
    manifest = json.loads(files[MANIFEST])
    manifest["checksums"] |= {name: _checksum(content) for name, content in more.items()}
    return files | more | {MANIFEST: json.dumps(manifest, indent=2).encode()}


def _load_intervals(folder: Path) -> Intervals:
    forest = stored_family("forest", folder / FAMILY_FILE)
    spreads = [Pipeline.load(forest, folder / f"{INTERVALS}-{index}") for index in range(2)]
    with np.load(folder / f"{INTERVALS}.npz") as stored:
        return Intervals(spreads, stored["scores"], stored["lowest"].tolist())


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def holds_code(files: Iterable[str]) -> bool:
    """In any letter case, since some file systems would open it all the same."""
    return any(name.lower().endswith(".pkl") for name in files)


@dataclass(frozen=True)
class Ensemble:
    members: list[Pipeline]
    weights: list[float]
    threshold: float
    temperature: float
    intervals: Intervals | None = None

    @classmethod
    def load(cls, folder: Path, trust: bool) -> Self:
        if not trust and holds_code(path.name for path in folder.iterdir()):
            raise BadInput(
                f"the model {folder.name!r} holds its author's own code, which opening it would run. "
                "If you trust the folder, give --trust (in Python: trust=True)"
            )
        manifest = upgraded_manifest(json.loads((folder / MANIFEST).read_text(encoding="utf-8")))
        # Native readers may crash on a file that is cut short, or take it for a smaller model.
        for name, checksum in manifest["checksums"].items():
            if _checksum((folder / Path(name).name).read_bytes()) != checksum:
                raise ValueError(f"{name} is damaged")
        members, encoders = [], dict[str, Encoder]()
        for index, member in enumerate(manifest["members"]):
            stem = folder / f"member-{index}"
            family = stored_family(member["family"], stem.with_suffix(FAMILY_FILE))
            members.append(pipeline := Pipeline.load(family, stem))
            # Members of one fold often have equal encoders, which then encode the rows once.
            pipeline.encoder = encoders.setdefault(pipeline.encoder.fingerprint(), pipeline.encoder)
        weights = [member["weight"] for member in manifest["members"]]
        intervals = _load_intervals(folder) if f"{INTERVALS}.npz" in manifest["checksums"] else None
        return cls(members, weights, manifest["threshold"], manifest["temperature"], intervals)

    @classmethod
    def from_files(cls, files: Files) -> Self:
        """Opens a model that this run has just saved, as a user would."""
        with TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            return cls.load(Path(folder), trust=True)

    @property
    def inputs(self) -> set[str]:
        """The forms of the rows that its members need."""
        return {member.encoder.scaling for member in self.members}

    def predict(self, features: Features, in_parallel: bool = False) -> Array:
        """The result is the same either way."""
        is_safe = all(member.family.is_thread_safe(member.model) for member in self.members)
        starts = range(0, len(features), _ROWS_AT_ONCE)
        pieces = (features.take(slice(start, start + _ROWS_AT_ONCE)) for start in starts)
        if not (
            in_parallel and is_safe and len(self.members) > 1 and len(features) >= _ROWS_FOR_THREADS
        ):
            return np.concatenate([self._mean(piece, map) for piece in pieces])
        with ThreadPoolExecutor(usable_cores()) as pool, threadpool_limits(1):
            return np.concatenate([self._mean(piece, pool.map) for piece in pieces])

    def _mean(self, features: Features, each: Callable[..., Iterable[Array]]) -> Array:
        by_encoder: dict[int, list[tuple[Pipeline, float]]] = defaultdict(list)
        for member, weight in zip(self.members, self.weights, strict=True):
            # A user's model may change its input in place.
            by_encoder[
                id(member.encoder if member.family.is_thread_safe(member.model) else member)
            ].append((member, weight))

        def weighted_sum(group: list[tuple[Pipeline, float]]) -> Any:
            X = group[0][0].encoder.transform(features)
            return sum(weight * member.predict_encoded(X) for member, weight in group)

        total = sum(each(weighted_sum, by_encoder.values()))
        return with_temperature(np.asarray(total / sum(self.weights)), self.temperature)
