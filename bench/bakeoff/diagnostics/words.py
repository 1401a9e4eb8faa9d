"""Permutation importance of single words, or of a sparse matrix's columns.

Shuffling a word changes only the rows that lose or gain it, so only those are predicted again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bakeoff.arrays import Array
from bakeoff.data.dataset import Dataset, LabelledRows
from bakeoff.data.features import Features
from bakeoff.data.schema import word_columns
from bakeoff.diagnostics.importance import Importances
from bakeoff.metrics.metric import Metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.ensemble import Ensemble, Files

_CANDIDATES, _FINALISTS = 400, 40
_SCREENED_ROWS, _MOST_ROWS = 12, 3_000
_ROWS_AT_ONCE = 8_192


@dataclass(frozen=True)
class Word:
    name: str
    block: int
    column: int


@dataclass(frozen=True)
class _Change:
    word: Word
    rows: Array
    rise: Array


def candidate_words(dataset: Dataset, train: LabelledRows) -> list[Word]:
    """Those that go most with the training target, by chi-squared, so that a rare class's words count."""
    y = train.y if train.y.ndim == 2 else train.y[:, None] == np.arange(dataset.target.outputs)
    wanted = (y - y.mean(axis=0)) / (y.std(axis=0) + 1e-12)
    words, strengths = [], []
    for block, counts in enumerate(train.features.counts):
        names = _names(dataset, block)
        present = sparse.csr_array(counts[:, list(names)] != 0, dtype=float)
        seen = present.sum(axis=0)
        strengths += list(
            ((present.T @ wanted) ** 2).sum(axis=1) / (1 + seen * (1 - seen / len(train)))
        )
        words += [Word(name, block, column) for column, name in names.items()]
    return [words[at] for at in np.argsort(-np.array(strengths), kind="stable")[:_CANDIDATES]]


def _names(dataset: Dataset, block: int) -> dict[int, str]:
    if dataset.schema.matrix_width is not None:
        used = np.unique(dataset.rows.features.counts[0].indices).tolist()
        return {
            at: dataset.column_names[at] if dataset.column_names else f"column {at}" for at in used
        }
    column, texts = list(dataset.texts.items())[block]
    return {
        at: word + f" ({column})" * (len(dataset.texts) > 1)
        for at, word in word_columns(texts).items()
    }


def word_importances(
    run: str, files: Files, test: LabelledRows, outputs: Array, words: list[Word], metric: Metric
) -> Importances:
    """In a worker. Each word is first taken out of a few rows, and only the finalists are shuffled."""
    model, rng = Ensemble.from_files(files), np.random.default_rng(0)
    chosen = np.sort(rng.permutation(len(test))[:_MOST_ROWS])
    rows, order = test.take(chosen), rng.permutation(len(chosen))
    plain = Predictions(
        model.members[0].target.task, rows.y, outputs[chosen], rows.weight, model.threshold
    )
    by_column = [block.tocsc() for block in rows.features.counts]
    values = {word: by_column[word.block][:, [word.column]].toarray().ravel() for word in words}

    def removal(word: Word) -> _Change:
        having = rng.permutation(np.flatnonzero(values[word]))
        some = having[: max(_SCREENED_ROWS, len(having) // 20)]
        return _Change(word, some, -values[word][some])

    def shuffle(word: Word) -> _Change:
        rise = values[word][order] - values[word]
        return _Change(word, np.flatnonzero(rise), rise[rise != 0])

    harm = {}
    for change, changed in _predicted(model, rows.features, list(map(removal, words))):
        some = plain.take(change.rows)
        harm[change.word] = (
            _error(replace(some, outputs=changed)) - _error(some)
        ) * np.count_nonzero(values[change.word])
    finalists = sorted(harm, key=lambda word: -harm[word])[:_FINALISTS]
    found, score = Importances(), metric.score(plain)
    for change, changed in _predicted(model, rows.features, list(map(shuffle, finalists))):
        shuffled = plain.outputs.copy()
        shuffled[change.rows] = changed
        loss = metric.sign * (score - metric.score(replace(plain, outputs=shuffled)))
        found.add(change.word.name, loss, change.rise, changed - plain.outputs[change.rows])
    return found


def _error(predictions: Predictions) -> float:
    """One that moves with every output, and that no single row can dominate."""
    if predictions.truth.ndim == 2:
        return float(abs(predictions.outputs - predictions.truth).mean())
    return -float(
        np.take_along_axis(predictions.outputs, predictions.truth[:, None], axis=1).mean()
    )


def _predicted(
    model: Ensemble, features: Features, changes: list[_Change]
) -> Iterator[tuple[_Change, Array]]:
    """Each change that touches any row, with the outputs for its changed rows."""
    changes = [change for change in changes if len(change.rows)]
    batches = np.cumsum([len(change.rows) for change in changes]) // _ROWS_AT_ONCE
    for number in np.unique(batches):
        batch = [change for change, own in zip(changes, batches, strict=True) if own == number]
        sizes = [len(change.rows) for change in batch]
        rows = features.take(np.concatenate([change.rows for change in batch]))
        blocks, columns = np.repeat(
            [(change.word.block, change.word.column) for change in batch], sizes, axis=0
        ).T
        rises, counts = np.concatenate([change.rise for change in batch]), []
        for block, old in enumerate(rows.counts):
            mine = np.flatnonzero(blocks == block)
            counts.append(old + sparse.csr_array((rises[mine], (mine, columns[mine])), old.shape))
        array = counts[0] if sparse.issparse(rows.array) else rows.array
        outputs = model.predict(replace(rows, counts=tuple(counts), array=array))
        yield from zip(batch, np.split(outputs, np.cumsum(sizes)[:-1]), strict=True)
