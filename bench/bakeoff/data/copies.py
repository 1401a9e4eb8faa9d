"""Tells copies of a row from rows that are equal by chance. docs/method.md gives the reasoning."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import pdtrc

from bakeoff.arrays import Array, Matrix
from bakeoff.data.features import Features, row_hashes
from bakeoff.data.schema import Schema

_FALSE_DISCOVERY_RATE = 0.25
_MANY_ROWS, _ROWS_TO_SHOW_REPEATS = 10, 20
_COMMON_PATTERN, _COMMON_TEXT = 0.05, 0.02
_ROWS_TO_VARY, _VARYING_SHARE = 5, 0.15
_CHANCE_OF_A_RARE_VALUE = 1e-9


def find_copies(schema: Schema, features: Features, y: Array) -> list[Array]:
    """Ways in which rows are copies: each has a number for every row, which its copies share."""
    patterns = features.fingerprints()
    found = []
    if len(repeated := _repeated(patterns)):
        chance = _log_chance(schema, features, repeated, _frequency(patterns)[repeated])
        found.append(_copies(patterns, repeated, chance, y))
        found += _repeats_of_table(patterns, y)
    if features.counts and len(schema.inputs) > 1:
        # A document stays a copy when it is filed again under another date or author.
        texts = row_hashes(max(features.counts, key=lambda block: block.nnz))
        if len(repeated := _repeated(texts)):
            found.append(_copies(texts, repeated, _log_chance_of_text(texts, repeated), y))
    return found


def _repeated(patterns: Array) -> Array:
    """One row of each pattern that occurs more than once."""
    series = pd.Series(patterns)
    return np.asarray(series[series.duplicated()].drop_duplicates().index)


def _repeats_of_table(patterns: Array, y: Array) -> list[Array]:
    """If each of many rows occurs a multiple of k times, then the whole table was repeated k times."""
    rows = pd.DataFrame(y).assign(pattern=patterns)
    equal = rows.groupby(list(rows.columns), sort=False)
    times = np.gcd.reduce(equal.size().to_numpy())
    if not 1 < times < _MANY_ROWS or equal.ngroups < _ROWS_TO_SHOW_REPEATS:
        return []
    return [pd.factorize(equal.ngroup() * len(rows) + equal.cumcount() // times)[0]]


def _copies(patterns: Array, repeated: Array, log_chance: Array, y: Array) -> Array:
    count, pattern = len(patterns), pd.factorize(patterns)[0]
    sizes = np.bincount(pattern)[pattern[repeated]]
    expected = count * np.exp(log_chance)
    is_copy = _beyond_chance(sizes, expected, count)
    is_copy &= sizes < max(_MANY_ROWS, _COMMON_PATTERN * count)

    # Columns that depend on each other defeat the estimate of chance. But a copy has the target of
    # its original, so frequent patterns whose targets vary are separate observations.
    targets = pd.DataFrame(y).groupby(pattern).nunique().max(axis=1).to_numpy()
    varies, frequent = targets[pattern[repeated]] > 1, is_copy & (sizes >= _ROWS_TO_VARY)
    # Where such patterns make up the table, those that happen not to vary are no different.
    all_alike = sizes[frequent].sum() > count / 2 and varies[frequent].mean() > _VARYING_SHARE
    is_copy &= ~(frequent & (varies | all_alike))
    copied = np.isin(pattern, pattern[repeated[is_copy]])
    return np.asarray(pd.factorize(np.where(copied, pattern, count + np.arange(count)))[0])


def _beyond_chance(sizes: Array, expected: Array, count: int) -> Array:
    """Benjamini and Hochberg's rule over all rows, with a Poisson number of equal rows for each."""
    p_values = np.where(expected < 1, pdtrc(sizes - 2, expected), 1.0)
    order = np.argsort(p_values)
    passed = p_values[order] <= _FALSE_DISCOVERY_RATE * np.cumsum(sizes[order]) / count
    return np.asarray(p_values <= p_values[order][passed].max(initial=-1.0))


def _log_chance(schema: Schema, features: Features, rows: Array, repeats: Array) -> Array:
    """That a random row equals each of these, if the columns were independent."""
    if schema.matrix_width is not None:
        return _log_chance_of_sparse(features.counts[0], rows)
    total, flags = np.zeros(len(rows)), []
    for slot in schema.slots().values():
        if slot.block == "counts":
            total += _log_chance_of_text(row_hashes(features.counts[slot.start]), rows)
            continue
        column = getattr(features, slot.block)[:, slot.start]
        if slot.block == "categories":
            total += np.log(np.where(column[rows] == 0, 1, _frequency(column)[rows] / len(column)))
        elif ((column == 0) | (column == 1)).all():
            flags.append(column == 1)
        else:
            total += _log_chance_of_number(column, rows, repeats)
    if flags:
        total += _log_chance_of_sparse(sparse.csr_array(np.column_stack(flags)), rows)
    return total


def _frequency(values: Array) -> Array:
    """For each value, how often it occurs."""
    codes = pd.factorize(values)[0]
    return np.asarray(np.bincount(codes)[codes])


def _log_chance_of_number(column: Array, rows: Array, repeats: Array) -> Array:
    """Blanks and zeros are fillers. A value that no other pattern has is hit twice only on a grid."""
    filled = np.nan_to_num(column[rows]) != 0
    levels, sizes = np.unique(column[~np.isnan(column)], return_counts=True)
    chance = np.ones(len(rows))
    if len(levels) > 1:
        gaps, at = np.diff(levels), np.searchsorted(levels, column[rows][filled])
        with np.errstate(all="ignore"):
            steps = gaps / gaps.min()
            on_grid = np.mean(abs(steps - steps.round()) < 0.01) > 0.9
        nearest = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))[at]
        shared = (sizes[at] > repeats[filled]) | _is_common(sizes)[at]
        hit = np.where(shared, 1, np.maximum(on_grid / nearest, _CHANCE_OF_A_RARE_VALUE))
        chance[filled] = sizes[at] / len(column) * hit
    return np.log(chance)


def _is_common(sizes: Array) -> Array:
    """Which of a column's distinct values many rows share, compared with the usual value."""
    least = min(_COMMON_TEXT * sizes.sum(), 3 * np.median(sizes))
    return np.asarray(sizes >= max(_MANY_ROWS, least))


def _log_chance_of_text(texts: Array, rows: Array) -> Array:
    codes = pd.factorize(texts)[0]
    sizes = np.bincount(codes)
    chance = np.where(_is_common(sizes), sizes / len(texts), _CHANCE_OF_A_RARE_VALUE)
    return np.log(np.where(texts[rows] == 0, 1, chance[codes[rows]]))


def _log_chance_of_sparse(matrix: Matrix, rows: Array) -> Array:
    """Neighbouring columns that are never set together, as in a one-hot code, count as one."""
    count, width = matrix.shape
    matrix = matrix.sorted_indices()
    previous = np.append(-1, matrix.indices)
    previous[matrix.indptr] = -1
    last_clash = np.full(width, -1)
    np.maximum.at(last_clash, matrix.indices, previous[:-1])
    variable, start = np.zeros(width, int), 0
    for column, clash in enumerate(last_clash.tolist()):
        variable[column] = start = column if clash >= start else start
    unset = count - np.bincount(variable[matrix.indices], minlength=width)
    log_unset = np.log(np.maximum(unset, 1) / count)
    cells = _frequency(pd.util.hash_array(matrix.data) + matrix.indices.astype(np.uint64))
    gains = np.log(cells / count) - log_unset[variable[matrix.indices]]
    by_cell = sparse.csr_array((gains, matrix.indices, matrix.indptr), matrix.shape)[rows]
    return np.where(np.diff(by_cell.indptr), log_unset.sum() + by_cell.sum(axis=1), 0.0)
