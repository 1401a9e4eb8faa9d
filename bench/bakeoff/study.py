"""A study: the validated, immutable description of one comparison."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from bakeoff.errors import BadInput, unknown

DEFAULT_BUDGET = 30.0
DEFAULT_MODELS = ("mlp", "xgboost", "linear")
ALL_MODELS = (*DEFAULT_MODELS, "lightgbm", "catboost", "forest")
BLEND = "blend"
ColumnType = Literal["number", "category", "boolean", "duration", "date", "text"]
_LIMITS = ("budget", "trials", "time_limit")
THRESHOLD_KEYS = (
    "threshold",
    "min_precision",
    "min_recall",
    "false_positive_cost",
    "false_negative_cost",
)
ROLES = ("group", "time", "weight")
ColumnName = str | int
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, lt=1)]
Bound = Annotated[float, Field(gt=0, le=1)]
Cost = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Reading(Spec):
    """What settles an ambiguous file. None leaves it to what the file itself shows."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    day_first: bool | None = None
    sheet: str | None = None
    sep: str | None = None
    skip_rows: Annotated[int, Field(ge=0)] = 0
    skip_footer: Annotated[int, Field(ge=0)] = 0

    @field_validator("sep")
    @classmethod
    def _one_character(cls, sep: str | None) -> str | None:
        sep = {"tab": "\t", "\\t": "\t", "space": " "}.get(sep or "", sep)
        if sep is not None and not re.fullmatch(r'[^\w"\r\n\x80-\U0010ffff]', sep):
            raise ValueError("should be one ASCII sign, tab or space")
        return sep


class DataSpec(Reading):
    path: Path | None = None
    builtin: str | None = None
    options: dict[str, Any] = {}
    target: tuple[ColumnName, ...] = ()
    task: Literal["classification", "regression"] | None = None
    positive: str | int | bool | None = None
    drop: tuple[ColumnName, ...] = ()
    group: ColumnName | None = None
    time: ColumnName | None = None
    weight: ColumnName | None = None
    types: dict[str, ColumnType] = {}
    case: dict[str, Literal["keep", "fold"]] = {}
    raw: bool = False

    @property
    def roles(self) -> dict[str, ColumnName]:
        """The columns that are named as the group, the time or the weight."""
        return {role: getattr(self, role) for role in ROLES if getattr(self, role) is not None}

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, values: Any) -> Any:
        """Beside `builtin`, every key that is not ours is an option of that data set."""
        if isinstance(values, dict) and "openml" in values:
            values = {"builtin": "openml", "id": values["openml"]} | {
                key: values[key] for key in values if key != "openml"
            }
        if not isinstance(values, dict) or not values.get("builtin"):
            return values
        if values.get("path"):
            raise ValueError("give path or builtin, not both")
        options = {key: values[key] for key in values if key not in cls.model_fields}
        ours = {key: values[key] for key in values if key not in options}
        return ours | {"options": values.get("options", {}) | options}

    @field_validator("target", "drop", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int) else value


class SplitSpec(Spec):
    test: Share | Literal["train"] | Path = Field(default=0.2, union_mode="left_to_right")
    folds: Annotated[int, Field(ge=1, le=50)] | None = None
    validation: Share = 0.2
    copies: Literal["apart", "mixed"] = "apart"


class Range(Spec):
    low: int | float
    high: int | float
    log: bool = False
    step: Annotated[int, Field(gt=0)] | Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low <= self.high:
            raise ValueError("low must not be above high")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range needs low above 0, and no step")
        return self


class MemberSpec(Spec):
    """One part of a fixed recipe's ensemble."""

    kind: str | None = None
    weight: Annotated[float, Field(gt=0)] = 1.0
    seed: Annotated[int, Field(ge=0)] | None = None
    bag: Annotated[int, Field(ge=2, le=50)] | None = None
    """Fit it on each of so many folds, and not on all training rows."""
    rounds: list[Annotated[int, Field(ge=1)]] = []
    """For boosting in a bag: the most that each fold gets."""
    row_share: Bound = 1.0
    params: dict[str, Any] = {}

    @model_validator(mode="after")
    def _rounds_for_each_fold(self) -> Self:
        if self.rounds and len(self.rounds) != self.bag:
            raise ValueError("rounds needs a number for each fold of the bag")
        return self


class ModelSpec(Spec):
    kind: str | None = None
    family: Any = None
    estimator: Any = None
    keras: Any = None
    input: Literal["encoded", "frame", "array"] = "encoded"
    search: Literal["tpe", "random", "grid", "none"] = "tpe"
    ensemble: bool | None = None
    passes: Annotated[int, Field(ge=1)] | None = None
    published: float | None = None
    params: dict[str, Any] = {}
    members: list[MemberSpec] = []
    temperature: Annotated[float, Field(gt=0)] = 1.0
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None

    @model_validator(mode="after")
    def _recipe_keys(self) -> Self:
        if self.search != "none" and (
            self.members or self.temperature != 1 or self.threshold is not None
        ):
            raise ValueError('members, temperature and threshold are for search = "none"')
        return self

    @property
    def ensembles(self) -> bool:
        """A grid or a fixed recipe asks for exactly the models that it lists."""
        return self.search in ("tpe", "random") if self.ensemble is None else self.ensemble


class Study(Spec):
    name: str
    description: str = ""
    metric: Any = None
    """A name, `module:function`, a function or a scorer."""
    higher_is_better: bool | None = None
    threshold: Share | None = None
    min_precision: Bound | None = None
    min_recall: Bound | None = None
    false_positive_cost: Cost | None = None
    false_negative_cost: Cost | None = None
    budget: Seconds | None = None
    trials: Annotated[int, Field(ge=1)] | None = None
    time_limit: Seconds | None = None
    trial_timeout: Seconds | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    refit_all: bool = False
    data: DataSpec = DataSpec()
    split: SplitSpec = SplitSpec()
    models: Annotated[dict[str, ModelSpec], Field(min_length=1)] = {
        name: ModelSpec() for name in DEFAULT_MODELS
    }

    @model_validator(mode="before")
    @classmethod
    def _one_limit(cls, values: dict[str, Any]) -> dict[str, Any]:
        given = [key for key in _LIMITS if values.get(key) is not None]
        if len(given) > 1:
            raise ValueError(f"give {given[0]} or {given[1]}, not both")
        if given == ["time_limit"]:
            return {"models": {name: {} for name in ALL_MODELS}} | values
        return values if given else values | {"budget": DEFAULT_BUDGET}

    @model_validator(mode="after")
    def _one_rule_for_the_threshold(self) -> Self:
        given = [key for key in THRESHOLD_KEYS[:3] if getattr(self, key)]
        if len(given) > 1:
            raise ValueError(f"give {given[0]} or {given[1]}, not both")
        return self

    @field_validator("metric")
    @classmethod
    def _name_or_function(cls, metric: Any) -> Any:
        if not (isinstance(metric, str | None) or callable(metric)):
            raise ValueError("should be a name, module:function, a function or a scorer")
        return metric

    @field_validator("models")
    @classmethod
    def _names_fit_folders(cls, models: dict[str, ModelSpec]) -> dict[str, ModelSpec]:
        for name in models:
            if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII):
                raise ValueError(f"the name {name!r} may hold only letters, digits, - and _")
        if len({name.lower() for name in models}) < len(models):
            raise ValueError("two names differ only in letter case")
        return models

    @property
    def seeds(self) -> list[int]:
        """One for each repeat, so far apart that their trials' seeds do not meet."""
        return [(self.seed + repeat * 1_000_003) % 2**31 for repeat in range(self.repeats)]


SpecT = TypeVar("SpecT", bound=BaseModel)


def validated(spec: type[SpecT], values: Mapping[str, Any], where: str = "") -> SpecT:
    """Build `spec`, or raise one line that names the key and what it may be."""
    try:
        return spec.model_validate(dict(values))
    except ValidationError as error:
        first = error.errors()[0]
        keys, owner = _locate(spec, first["loc"])
        key = ".".join(filter(None, [where, *keys]))
        if first["type"] == "extra_forbidden":
            refusal = unknown("key", key, owner.model_fields)
            if owner is ModelSpec:
                table = key.rpartition(".")[0]
                refusal = BadInput(f"{refusal}. The model's parameters go under [{table}.params]")
            raise refusal from None
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        got = "" if isinstance(first["input"], dict) else f"; got {first['input']!r}"
        raise BadInput(f"{key}: {reason}{got}".removeprefix(": ")) from None


def _locate(spec: type[BaseModel], location: tuple[Any, ...]) -> tuple[list[str], type[BaseModel]]:
    """The keys in an error's location, less pydantic's own labels, and the table that has the last."""
    keys, rest = [], list(map(str, location))
    while rest:
        keys.append(rest.pop(0))
        field = spec.model_fields.get(keys[-1])
        inner: Any = field.annotation if field else None
        if rest and getattr(inner, "__origin__", None) is dict:
            keys.append(rest.pop(0))
            inner = get_args(inner)[1]
        if not (rest and isinstance(inner, type) and issubclass(inner, BaseModel)):
            break
        spec = inner
    return keys, spec


def builtin_studies() -> dict[str, Path]:
    """A wheel holds the studies inside the package; a checkout has them at its top."""
    packaged = Path(__file__).with_name("studies")
    folder = packaged if packaged.is_dir() else Path(__file__).parents[2] / "studies"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_source(source: str | Path) -> tuple[dict[str, Any], Path]:
    """The settings that a study's name, a study file or a data file stands for, and their folder."""
    path = Path(source)
    if not path.is_file():
        studies = builtin_studies()
        if str(source) in studies:
            return _read_study(studies[str(source)]), Path.cwd()
        if path.suffix or path.exists() or len(path.parts) > 1:
            raise BadInput(f"{source} is not a file")
        raise unknown("study", str(source), studies)
    if path.suffix.lower() == ".toml":
        return _read_study(path), path.resolve().parent
    return {"name": path.name.lstrip(".").split(".")[0], "data": {"path": path}}, Path.cwd()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{path} is not valid TOML in UTF-8: {error}") from None


def anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A study's settings, with its files taken to lie relative to `folder`."""
    study = validated(Study, values)
    if study.data.path:
        values = values | {"data": values["data"] | {"path": folder / study.data.path}}
    if isinstance(study.split.test, Path):
        values = values | {"split": values["split"] | {"test": folder / study.split.test}}
    return values


def _read_study(path: Path) -> dict[str, Any]:
    if "datasets" in (values := read_toml(path)):
        raise BadInput(f"{path} lists several data sets: run it with bakeoff suite")
    return anchored(values, path.parent)


def build_study(values: Mapping[str, Any], **overrides: Any) -> Study:
    return validated(Study, with_flags(values, **overrides))


def with_flags(values: Mapping[str, Any], **overrides: Any) -> dict[str, Any]:
    """A study's settings with flags on top. Each flag goes to the table that has a key of its name."""
    merged: dict[str, Any] = {"data": {}, "split": {}} | dict(values)
    given = {key: value for key, value in overrides.items() if value is not None}
    if given.keys() & set(_LIMITS):
        merged |= dict.fromkeys(_LIMITS)
    if isinstance(models := given.get("models"), str):
        given["models"] = [name.strip() for name in models.split(",") if name.strip()]
    if isinstance(given.get("models"), list | tuple):
        given["models"] = {name: merged.get("models", {}).get(name, {}) for name in given["models"]}
    for name, model in given.get("models", {}).items():
        if not isinstance(model, Mapping):
            key = (
                "family"
                if hasattr(model, "portfolio")
                else "estimator"
                if hasattr(model, "fit")
                else "keras"
            )
            given["models"] = given["models"] | {name: {key: model}}
    for key, value in given.items():
        if key in DataSpec.model_fields:
            merged["data"] = merged["data"] | {key: value}
        elif key in SplitSpec.model_fields:
            merged["split"] = merged["split"] | {key: value}
        else:
            merged[key] = value
    return merged
