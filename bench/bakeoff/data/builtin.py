"""Built-in data sets, by name."""

import inspect
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, create_model
from scipy import sparse

from bakeoff.data import generators
from bakeoff.errors import DataUnavailable, describe, unknown
from bakeoff.study import Spec, validated

_KERAS_FILES = "https://storage.googleapis.com/tensorflow/tf-keras-datasets"
FILES = {
    "reuters.npz": (
        _KERAS_FILES,
        "d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916",
    ),
    "reuters_word_index.json": (
        _KERAS_FILES,
        "9b56000edc4b34a32e89fd5a23b2605594682c74efcf7d8f4e2a5514b771e633",
    ),
    "pima-indians-diabetes.data.csv": (
        "https://raw.githubusercontent.com/jbrownlee/Datasets/master",
        "6bfe5d0f379d17a0e0819b996407e3c09bf80febd4287f2ed212190dfff154af",
    ),
}

REUTERS_TOPICS = (
    "cocoa", "grain", "veg-oil", "earn", "acq", "wheat", "copper", "housing", "money-supply",
    "coffee", "sugar", "trade", "reserves", "ship", "cotton", "carcass", "crude", "nat-gas",
    "cpi", "money-fx", "interest", "gnp", "meal-feed", "alum", "oilseed", "gold", "tin",
    "strategic-metal", "livestock", "retail", "ipi", "iron-steel", "rubber", "heat", "jobs",
    "lei", "bop", "zinc", "orange", "pet-chem", "dlr", "gas", "silver", "wpi", "hog", "lead",
)  # fmt: skip
"""By their numbers, as Keras names them."""


@dataclass(frozen=True)
class Source:
    """Data before it is typed: files, frames, arrays or sparse matrices."""

    train: Any
    y: Any = None
    test: Any = None
    test_y: Any = None
    target: tuple[str, ...] = ()
    task: str | None = None
    column_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    roles: Mapping[str, Any] = field(default_factory=dict)
    """Groups, times and weights that come as arrays."""

    @property
    def parts(self) -> list[tuple[Any, Any]]:
        """X and y of the training rows, and of any test rows."""
        return [(self.train, self.y)] + [(self.test, self.test_y)] * (self.test is not None)


def fetch(name: str, download: bool = True) -> Path:
    """A file from $BAKEOFF_DATA or the cache, else downloaded to the cache. Its hash is checked."""
    import pooch  # slow to import

    origin, digest = FILES[name]
    cache = Path(pooch.os_cache("bakeoff"))
    for folder in (os.environ.get("BAKEOFF_DATA") or cache, cache):
        if (path := Path(folder, name)).is_file():
            if pooch.file_hash(path) != digest:
                raise DataUnavailable(
                    f"{path} is not the published file: its SHA-256 should be {digest}"
                )
            return path
    url, reason = f"{os.environ.get('BAKEOFF_MIRROR', origin)}/{name}", "it is not at hand"
    if download:
        pooch.get_logger().setLevel("ERROR")
        try:
            return Path(
                pooch.retrieve(url, digest, name, cache, downloader=pooch.HTTPDownloader(timeout=4))
            )
        except (OSError, ValueError) as error:
            reason = f"the download failed ({type(error).__name__})"
    raise DataUnavailable(
        f"{name} is missing: {reason}. Get {url} and put it in {cache}, or in the folder that BAKEOFF_DATA names"
    )


def reuters(words: Annotated[int, Field(ge=4, le=40_000)] = 1_000) -> Source:
    """Word counts, numbered and split exactly as by `keras.datasets.reuters.load_data`."""
    # The file holds pickles; `fetch` has checked that it is the published one.
    with np.load(fetch("reuters.npz"), allow_pickle=True) as stored:
        order = np.random.RandomState(113).permutation(len(stored["y"]))
        texts, topics = stored["x"][order], stored["y"][order]
    ids = np.concatenate([[-2, *text] for text in texts]) + 3
    rows = np.repeat(np.arange(len(texts)), [len(text) + 1 for text in texts])
    counts = sparse.csr_array(
        (np.ones(len(ids)), (rows, np.where(ids < words, ids, 2))), (len(texts), words)
    )
    names = {1: "(start)", 2: "(rare word)"}
    with suppress(DataUnavailable):
        index = json.loads(fetch("reuters_word_index.json").read_text(encoding="utf-8"))
        names |= {rank + 3: word for word, rank in index.items()}
    cut = int(len(texts) * 0.8)
    return Source(
        counts[:cut],
        pd.Series(topics[:cut], name="topic"),
        counts[cut:],
        pd.Series(topics[cut:], name="topic"),
        task="classification",
        column_names=tuple(names.get(at, f"word {at}") for at in range(words)),
        notes=(
            "Data: Reuters-21578, Distribution 1.0, as prepared by Keras; free for research only.",
        ),
    )


def pima() -> Source:
    names = [
        "pregnancies",
        "glucose",
        "pressure",
        "skin",
        "insulin",
        "bmi",
        "pedigree",
        "age",
        "diabetes",
    ]
    frame = pd.read_csv(fetch("pima-indians-diabetes.data.csv"), names=names)
    return Source(frame, target=("diabetes",), notes=("Data: NIDDK; Smith et al. 1988.",))


def openml(id: Annotated[int, Field(ge=1)]) -> Source:
    from sklearn.datasets import fetch_openml  # slow to import

    try:
        found = fetch_openml(data_id=id, as_frame=True, n_retries=1)
    except (OSError, ValueError) as error:
        raise DataUnavailable(
            f"OpenML's data set {id} cannot be fetched: {describe(error)}"
        ) from None
    return Source(
        found.frame,
        target=tuple(found.target_names),
        notes=(f"Data: {found.details['name']}, OpenML {id}.",),
    )


def _bundled(name: str, task: Literal["classification", "regression"]) -> Callable[[], Source]:
    def load() -> Source:
        from sklearn import datasets  # slow to import

        return Source(
            getattr(datasets, f"load_{name}")(as_frame=True).frame, target=("target",), task=task
        )

    return load


def _generated(generate: Callable[..., generators.Generated]) -> Callable[..., Source]:
    def load(**options: Any) -> Source:
        made = generate(**options)
        targets = tuple(name for name in made.train.columns if name.startswith("y"))
        return Source(made.train, test=made.test, target=targets, task=made.task)

    load.__signature__ = inspect.signature(generate)  # type: ignore[attr-defined]
    return load


BUILTIN: dict[str, Callable[..., Source]] = {
    "reuters": reuters,
    "pima": pima,
    "openml": openml,
    "digits": _bundled("digits", "classification"),
    "wine": _bundled("wine", "classification"),
    "breast-cancer": _bundled("breast_cancer", "classification"),
    "diabetes": _bundled("diabetes", "regression"),
    **{name: _generated(generate) for name, generate in generators.GENERATORS.items()},
}


def load_builtin(name: str, options: Mapping[str, Any]) -> Source:
    if name not in BUILTIN:
        raise unknown("data.builtin", name, BUILTIN)
    parameters = inspect.signature(BUILTIN[name]).parameters.values()
    fields: dict[str, Any] = {
        option.name: (option.annotation, option.default) for option in parameters
    }
    checked = validated(create_model(name, __base__=Spec, **fields), options, "data")
    return BUILTIN[name](**dict(checked))
