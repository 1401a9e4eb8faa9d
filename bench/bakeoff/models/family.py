"""The model-family interface: a search space, a portfolio, and a way to fit, save and load a model."""

import pickle
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import cloudpickle
import numpy as np
from pydantic import Field

from bakeoff.arrays import Array, Matrix, weights_of
from bakeoff.models.outputs import estimator_outputs
from bakeoff.models.user_code import UserCode
from bakeoff.quiet import loading_quietly
from bakeoff.study import Spec, validated

Params = dict[str, Any]
Curves = dict[str, dict[int, float]]
Input = Literal["encoded", "trees", "categories", "frame", "array"]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]
TASKS = ("binary", "multiclass", "multilabel", "regression")
LOSSES = ("squared_error", "absolute_error", "poisson", "gamma")
WEIGHTINGS = ["binary", "counts", "tfidf"]


class Preprocessing(Spec):
    """The parameters of the built-in encoder. Every family that gets a matrix from it has them."""

    scaling: Literal["standard", "robust", "quantile", "none"] = "standard"
    bins: Annotated[int, Field(ge=0, le=256)] = 0
    weighting: Literal["binary", "counts", "tfidf"] = "tfidf"


class TreePreprocessing(Preprocessing):
    """Trees need neither scales nor bins."""

    scaling: Literal["standard", "none"] = "standard"
    bins: Literal[0] = 0
    weighting: Literal["binary", "counts", "tfidf"] = "counts"


@dataclass(frozen=True)
class DataSummary:
    """All that a family may know of the data when it lays out its search."""

    task: str
    rows: int
    """That one fold learns from."""
    all_rows: int
    numbers: int
    categories: int
    outputs: int
    has_text: bool
    is_sparse: bool
    has_weights: bool
    is_bagged: bool
    words: int = 0
    """The sparse columns that several rows use."""

    def bins(self, wanted: int) -> int:
        """As many bins a number as keep the encoded matrix of a bearable size."""
        fitting = min(wanted, min(640, 100_000_000 // self.all_rows) // max(self.numbers, 1))
        return fitting if self.numbers and fitting >= 3 else 0


@dataclass(frozen=True)
class TrainingData:
    """The rows of one fit. Classes are numbered from 0, and each of them occurs."""

    task: str
    X: Matrix
    y: Array
    """One dimension, or a column for each of several labels or targets."""
    weight: Array | None
    stopping: Array
    """Marks rows that the fit may set aside to stop early. They respect groups and time."""
    outputs: int
    seed: int
    deadline: float | None = None
    """By `time.monotonic()`."""
    categorical: tuple[int, ...] = ()
    """The columns of X that hold category codes."""
    held_out: tuple[Matrix, Array, Array | None] | None = None
    """X, y and weights of the fold's validation rows, for a family with `stops_in_step`."""
    loss: str = "squared_error"
    """What a regression should minimise: the one of the family's `losses` that suits the metric."""

    @property
    def is_overdue(self) -> bool:
        return is_past(self.deadline)

    def rows(self, chosen: Array | None = None) -> tuple[Matrix, Array, Array | None]:
        """X, y and the weights of the rows that a mask marks, or of all."""
        if chosen is None:
            return self.X, self.y, self.weight
        return self.X[chosen], self.y[chosen], weights_of(self.weight, chosen)


@dataclass
class FitResult:
    """A model with what its fit found. `fit` may return the bare model instead."""

    model: Any
    best_iteration: float | None = None
    """Where early stopping found the model best."""
    cut_short: bool = False
    """Whether the deadline ended the fit."""
    curves: Curves = field(default_factory=dict)
    held_out_losses: list[float] = field(default_factory=list)
    """After each iteration, if the fit had `held_out` rows. The model then has all these iterations."""
    log_link: bool = False
    """Whether `predict` gives the logarithm of the target."""


class ModelFamily:
    """A kind of model that bakeoff can tune. Only `fit` is required; docs/families.md has an example.

    A family never scores itself and never sees test rows. It is pickled to reach the workers.
    """

    input: Input = "encoded"
    tasks: Collection[str] = TASKS
    takes_weights = False
    losses: Collection[str] = LOSSES[:1]
    """Those that it can minimise in a regression."""
    suffix = ".pkl"
    """Of the file that `save` writes. A .pkl file opens only with the user's trust."""
    Settings: type[Spec] | None = None
    """A pydantic model of its parameters and their defaults. Without one, any key is passed on."""
    gains_from_seeds = False
    """Whether an ensemble should fit the same parameters more than once."""
    stops_in_step = False
    """Whether its fits in a bag take `held_out` rows, and are cut to one length by `truncate`."""
    import_seconds = 0.0
    """That a worker spends in `warm_up`, if it is much."""
    max_trials: int | None = None
    """After which a search under a budget has no more to find."""
    iteration = "iteration"
    """What a step of its learning curves is called."""
    main_params: tuple[str, ...] = ()
    """Those that the report always plots, and that an ablation varies by default."""

    name = ""
    """Under which a stored model finds its family again. The registry sets this and `code`."""
    code: UserCode | None = None
    """The user's own code that it consists of, or wraps."""

    def space(self, data: DataSummary) -> Params:
        """In a study's notation: a value is fixed, a list is a choice, {low, high} is a range."""
        return {}

    def portfolio(self, data: DataSummary) -> list[Params]:
        """Good configurations to try first, the cheapest first. Later ones override the first."""
        return [{}]

    def fit(self, params: Params, data: TrainingData) -> Any:
        """Returns the fitted model, or a `FitResult`."""
        raise NotImplementedError(f"{type(self).__name__} needs a fit method")

    def predict(self, model: Any, X: Matrix, task: str) -> Array:
        """A probability for each class or label, or a value for each target."""
        return estimator_outputs(model, X, task)

    def is_thread_safe(self, model: Any) -> bool:
        """Whether it may predict while the other members of its ensemble do."""
        return False

    def save(self, model: Any, path: Path) -> None:
        """Further files may stand beside `path`, if their names start with its stem."""
        path.write_bytes(cloudpickle.dumps(model))

    def load(self, path: Path) -> Any:
        with loading_quietly():
            return pickle.loads(path.read_bytes())

    # The rest is optional: finer control of the search, the final fit and the report.

    def why_unsuited(self, data: DataSummary) -> str | None:
        if data.task not in self.tasks:
            return f"it supports only {', '.join(self.tasks)}, and the task is {data.task}"
        return "it takes no row weights" if data.has_weights and not self.takes_weights else None

    def defaults(self, data: DataSummary) -> Params:
        """For the parameters that a grid or a fixed recipe leaves out."""
        return dict(self.Settings()) if self.Settings else self.portfolio(data)[0]

    def narrow(self, space: Params, given: Mapping[str, Any]) -> Params:
        """The space without what the user's own parameters make pointless."""
        return space

    def is_choice(self, key: str, values: list[Any]) -> bool:
        """Whether a list in a study offers several values, or is one."""
        return True

    def check(self, key: str, value: Any, where: str, folder: Path) -> Any:
        """A value in its parameter's type. Raises BadInput, naming the key after `where`.

        `folder` is where the user's own modules are looked for.
        """
        if self.Settings is None:
            return UserCode.pack_objects(value)
        converted = getattr(validated(self.Settings, {key: value}, where), key)
        return value if isinstance(value, list) else converted

    def warm_up(self) -> None:
        """Imports libraries in a worker, before the budget starts."""

    def truncate(self, model: Any, iterations: int) -> Any:
        raise NotImplementedError

    def refit_params(self, params: Params, best_iteration: float | None, growth: float) -> Params:
        """The parameters for all training rows, which are `growth` times those of a fold."""
        return params

    def shorten(self, params: Params, pace: float) -> tuple[Params, float]:
        """Parameters that take nearer to `pace` of the time, and the share that they do take."""
        return params, 1.0

    def replay(self, params: Params, data: TrainingData) -> Iterator[tuple[int, Any]]:
        """Trains again, and yields the number of passes and the model now and then, for figures."""
        yield from ()

    def value_of(self, params: Params, key: str) -> Any:
        """What a configuration has for a parameter that an ablation varies."""
        return params.get(key)

    def varied(self, params: Params, key: str, value: Any) -> list[Params]:
        """A configuration with one parameter changed. An ablation keeps the best, if there are several."""
        return [params | {key: value}]

    def ablation_values(self, data: DataSummary) -> Params:
        """Values that an ablation should try in place of those in the space."""
        return {}

    def activation_curves(self, choices: Mapping[str, list[Any]]) -> dict[str, Any] | None:
        """The shapes of any activations that were searched, for the report."""
        return None


def is_past(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() > deadline


def log_spaced_steps(last: int, count: int = 16) -> list[int]:
    """Steps from 1 to `last`, closer together at the start, where most happens."""
    return sorted({int(step) for step in np.geomspace(1, max(last, 1), count).round()})


def thinned(values: list[float]) -> dict[int, float]:
    """A curve of bounded size, by step."""
    count = len(values)
    steps = range(1, count + 1) if count <= 200 else log_spaced_steps(count, 200)
    return {step: float(values[step - 1]) for step in steps}
