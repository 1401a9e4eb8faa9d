"""Sets test rows aside, and cuts the rest into the folds that every model shares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.data.balance import balanced_parts, class_counts, is_balanced
from bakeoff.data.dataset import Dataset
from bakeoff.errors import BadInput
from bakeoff.study import SplitSpec

_FOLDS_BELOW_ROWS = ((1_500, 5), (4_000, 3))
USUAL_FOLDS, _LEAST_FOLDS_TO_BAG = 5, 3
_BAGGED_ROWS, _BAGGED_WORK, _LITTLE_WORK = 60_000, 6_000_000, 150_000
_SEARCH_ROWS = 60_000
_VALIDATION_ROWS = 30_000
_SCREEN_FROM_ROWS = 4_000
_STOPPING_SHARE = 0.1
_MOST_HELD = 2 / 3


@dataclass(frozen=True)
class Fold:
    """Positions among the training rows. `stopping` marks the part of `train` that ends a fit early."""

    train: Array
    valid: Array
    stopping: Array


@dataclass(frozen=True)
class Split:
    train: Array
    test: Array
    folds: tuple[Fold, ...]
    screen: Fold | None
    """A small sample of a single fold, on which a poor trial is found out cheaply."""
    stopping: Array
    """Marks the training rows on which a fit on all of them may stop early."""
    description: str
    allows_bagging: bool = False
    """Whether the folds' models have seen enough of the rows, and of the latest ones, to be exported."""


class Splitter:
    """Cuts rows by time if there is one, else at random within classes; never through a unit."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.units, self.times = dataset.units, dataset.times
        self.y, self.task = dataset.rows.y, dataset.target.task

    def _strata(self, rows: Array) -> Array:
        if self.task == "regression":
            return np.asarray(pd.Series(self.y[rows, 0]).rank() * 10 // (len(rows) + 1), int)
        return np.zeros(len(rows), int) if self.task == "multilabel" else self.y[rows]

    def positions(self, rows: Array) -> Array:
        """A number in (0, 1) for each row, such that any interval is a fair part of them."""
        if self.times is not None:
            return np.asarray((pd.Series(self.times[rows]).rank() - 0.5) / len(rows))
        _, first, unit, size = np.unique(self.units[rows], True, True, True)
        frame = pd.DataFrame({"size": size, "stratum": self._strata(rows)[first]})
        frame = frame.iloc[self.rng.permutation(len(frame))]
        sizes = frame.groupby("stratum")["size"]
        frame["within"] = (sizes.cumsum() - frame["size"] / 2) / sizes.transform("sum")
        frame = frame.sort_values("within", kind="stable")
        overall = (frame["size"].cumsum() - frame["size"] / 2) / len(rows)
        return np.asarray(overall.sort_index().to_numpy()[unit])

    def part(self, rows: Array, held: Array, usable: Array | None = None) -> tuple[Array, Array]:
        """The rows to learn from and the held ones. A class is never held whole, unless by time."""
        if self.times is None and self.task in ("binary", "multiclass"):
            orphans = held & ~np.isin(self.y[rows], self.y[rows[~held]])
            held = held & ~np.isin(self.units[rows], self.units[rows[orphans]])
        kept = ~np.isin(self.units[rows], self.units[rows[held]])
        return rows[kept if usable is None else kept & usable], rows[held]

    def classes(self, rows: Array) -> Array:
        return self.y[rows] if self.y.ndim == 1 else np.zeros(len(rows), int)

    def assign(self, rows: Array, shares: Array) -> Array:
        """A random part for each row, near these shares of every class. Each part gets some."""
        borders = np.cumsum(shares)[:-1]

        def draw() -> Array:
            at = self.positions(rows)
            return np.where(at == at.max(), len(borders), np.searchsorted(borders, at))

        if self.times is not None or pd.Index(self.units[rows]).is_unique:
            return draw()
        return balanced_parts(draw, self.units[rows], self.classes(rows), shares, self.rng)

    def hold_out(self, rows: Array, share: float) -> tuple[Array, Array]:
        if self.times is None:
            # Beside one huge group, some rows must be left to validate on.
            largest = np.bincount(self.units[rows]).max() / len(rows)
            share = min(share, _MOST_HELD * (1 - largest)) if largest > 0.5 else share
        return self.part(rows, self.assign(rows, np.array([1 - share, share])) == 1)

    def sample(self, rows: Array, count: int) -> Array:
        return rows if len(rows) <= count else np.sort(self.rng.choice(rows, count, replace=False))

    def cross(self, rows: Array, count: int) -> list[tuple[Array, Array]]:
        if self.times is None:
            fold = self.assign(rows, np.full(count, 1 / count))
            return [self.part(rows, fold == index) for index in range(count)]
        # Each fold learns from the past alone; the earliest half is never scored.
        period = np.floor((self.positions(rows) - 0.5) * 2 * count)
        return [self.part(rows, period == index, period < index) for index in range(count)]

    def stopping(self, rows: Array) -> Array:
        kept, held = self.hold_out(rows, _STOPPING_SHARE)
        return (
            np.isin(rows, held)
            if len(held) >= 5 and len(kept) >= len(held)
            else np.zeros(len(rows), bool)
        )


def stopping_rows(dataset: Dataset, seed: int) -> Array:
    """Among every row, test rows included, for a refit that is never scored."""
    return Splitter(dataset, seed).stopping(np.arange(len(dataset.rows)))


def _fold_count(dataset: Dataset, rows: int, bags: int) -> int:
    """From sizes alone, so that more time can extend a run."""
    features, target = dataset.rows.features, dataset.target
    width = features.numbers.shape[1] + features.categories.shape[1] + 10
    width += sum(block.nnz for block in features.counts) // len(features)
    work = rows * width * (1 if target.task == "binary" else target.outputs)
    if bags and dataset.times is None and rows <= _BAGGED_ROWS and work <= _BAGGED_WORK:
        return bags if work <= _LITTLE_WORK else min(bags, USUAL_FOLDS)
    return next((folds for limit, folds in _FOLDS_BELOW_ROWS if rows < limit), 1)


def make_split(dataset: Dataset, spec: SplitSpec, seed: int, bags: int = USUAL_FOLDS) -> Split:
    """`bags` is how many folds a bag should have on small data; 0 if no model would be bagged."""
    splitter, everything = Splitter(dataset, seed), np.arange(len(dataset.rows))
    if spec.test == "train":
        fold = Fold(everything, everything, np.zeros(len(everything), bool))
        return Split(
            everything,
            everything,
            (fold,),
            None,
            fold.stopping,
            f"All {len(everything):,} rows are used for both training and scoring: no row is held out.",
        )
    if dataset.given_test:
        train, test = np.split(everything, [len(everything) - dataset.given_test])
        how = "given"
    else:
        assert isinstance(spec.test, float)
        train, test = splitter.hold_out(everything, spec.test)
        at_random = "stratified" if dataset.groups is None else "whole groups"
        how = at_random if dataset.times is None else "latest"
    count = spec.folds or _fold_count(dataset, len(train), bags)
    pairs = []
    if len(train) and len(test):
        pairs = (
            splitter.cross(train, count)
            if count > 1
            else [splitter.hold_out(train, spec.validation)]
        )
        pairs = [(learn, valid) for learn, valid in pairs if len(learn) and len(valid)]
    if not pairs:
        raise BadInput(
            "the rows cannot be split into training, validation and test: there are too few separate "
            "groups, distinct rows, times or rows of each class, or the same groups run through all times"
        )
    if count == 1:
        pairs = [
            (
                splitter.sample(pairs[0][0], _SEARCH_ROWS),
                splitter.sample(pairs[0][1], _VALIDATION_ROWS),
            )
        ]

    def fold_of(learn: Array, valid: Array) -> Fold:
        return Fold(
            np.searchsorted(train, learn), np.searchsorted(train, valid), splitter.stopping(learn)
        )

    (learn, valid), folds = pairs[0], tuple(fold_of(*pair) for pair in pairs)
    screened = count == 1 and len(learn) >= _SCREEN_FROM_ROWS
    screen = fold_of(splitter.sample(learn, len(learn) // 4), valid) if screened else None
    search = (
        f"{len(folds)}-fold cross-validation"
        if count > 1
        else f"{len(learn):,} rows and a holdout of {len(valid):,}"
    )
    description = f"{len(train):,} training rows and {len(test):,} test rows ({how}); the search uses {search}."
    if unused := len(everything) - len(train) - len(test):
        description += f" {unused:,} earlier rows are copies of test rows or in their groups, and are not used."
    if not dataset.given_test:
        assert isinstance(spec.test, float)
        description += _shortfall(dataset, splitter.classes(everything), test, spec.test)
    return Split(
        train,
        test,
        folds,
        screen,
        splitter.stopping(train),
        description,
        allows_bagging=len(folds) >= _LEAST_FOLDS_TO_BAG and dataset.times is None,
    )


def _shortfall(dataset: Dataset, classes: Array, test: Array, share: float) -> str:
    """Says how the test rows differ from what was asked for, if rows that go together forced that."""
    count, by_time = len(classes), dataset.times is not None
    # The latest rows have the classes that they have.
    classes = np.zeros(count, int) if by_time else classes
    found = class_counts(np.isin(np.arange(count), test).astype(int), classes, 2)[1]
    sizes = np.bincount(classes)
    largest = pd.Series(dataset.times if by_time else dataset.units).value_counts().iloc[0]
    if largest == 1 or is_balanced(found[None], share * sizes[None]):
        return ""
    said = f" The test rows are {len(test) / count:.1%} of all, where {share:.1%} was asked for"
    if len(sizes) > 1:
        worst = int(np.argmax(abs(found / len(test) - sizes / count)))
        said += (
            f", and {dataset.target.classes[0][worst]!r} is {found[worst] / len(test):.1%} of them "
            f"against {sizes[worst] / count:.1%} of all"
        )
    together = "time" if by_time else "set of copies" if dataset.groups is None else "group"
    return f"{said}: the largest {together} has {largest:,} of the {count:,} rows."
