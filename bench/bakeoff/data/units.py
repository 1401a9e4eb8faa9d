"""Which rows no split may part, and whether given test rows respect that."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from bakeoff.arrays import Array
from bakeoff.data.copies import find_copies
from bakeoff.data.dataset import Dataset
from bakeoff.errors import BadInput
from bakeoff.study import SplitSpec


def with_units(dataset: Dataset, spec: SplitSpec) -> Dataset:
    """Numbers the rows so that a group, and a row with its copies, each share a number."""
    rows, first_test = dataset.rows, len(dataset.rows) - dataset.given_test
    keeps_copies = spec.copies == "apart" and spec.test != "train"
    units, copied = np.arange(len(rows)), 0
    # Given test rows must not sway the folds, so each side is looked at alone.
    for side in [slice(0, first_test)] + [slice(first_test, None)] * bool(dataset.given_test):
        links = []
        if keeps_copies:
            links = find_copies(dataset.schema, rows.features.take(side), rows.y[side])
        if links and not side.start:
            copied = first_test - 1 - int(_connected(links).max())
        if dataset.groups is not None:
            links.append(pd.factorize(dataset.groups[side])[0])
        if links:
            units[side] = side.start + _connected(links)
    notes = [
        f"{copied:,} of {first_test:,} rows copy another row or its text. Each stays on the same "
        'side of every split as its original; split.copies = "mixed" lets them part.'
    ] * bool(copied)
    return replace(dataset, rows=replace(rows, units=units), notes=dataset.notes + notes)


def _connected(links: list[Array]) -> Array:
    """A number for each row, shared by rows that any chain of these numberings joins."""
    if len(links) == 1:
        return links[0]
    from scipy.sparse.csgraph import connected_components  # slow to import

    count = len(links[0])
    ends = np.concatenate([link + count * at for at, link in enumerate(links, 1)])
    starts, nodes = np.tile(np.arange(count), len(links)), count * (len(links) + 1)
    graph = sparse.coo_array((np.ones(len(ends)), (starts, ends)), (nodes, nodes))
    return np.asarray(pd.factorize(connected_components(graph, directed=False)[1][:count])[0])


def check_given_test(dataset: Dataset) -> None:
    """Refuses test rows that would not show how the model does on new groups, or later."""
    first_test, groups, times = (
        len(dataset.rows) - dataset.given_test,
        dataset.groups,
        dataset.times,
    )
    if not dataset.given_test:
        return
    if groups is not None:
        tested = pd.Index(groups[first_test:]).unique()
        shared = tested[tested.isin(groups[:first_test])]
        if len(shared):
            raise BadInput(
                f"{len(shared):,} of the test rows' {len(tested):,} groups are in the training rows "
                f"too, such as {shared[0]!r}. Put each group on one side, or leave out --test"
            )
    if times is not None and (early := times[first_test:] <= times[:first_test].max()).any():
        raise BadInput(
            f"{early.sum():,} of the {len(early):,} test rows are not later than every training "
            f"row, such as data row {dataset.numbering[first_test + early.argmax()]}. Cut the rows "
            "at one time, or leave out --test"
        )
