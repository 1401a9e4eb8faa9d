"""The exported model as a block of a study file, which fits it again without a search."""

from typing import Any

import tomli_w

from bakeoff.runs.run import Run
from bakeoff.study import ALL_MODELS, BLEND


def study_block(run: Run, model: str) -> str | None:
    """None where a study file cannot say it: for a run of format 1, or objects that were passed in Python."""
    details, study = run.details["models"][model], run.facts["study"]
    members, spec = details["members"], study["models"].get(model, {})
    is_blend = details["family"] == BLEND
    source = {key: spec[key] for key in ("family", "estimator", "keras") if spec.get(key)}
    if "seed" not in members[0] or any(
        ":" not in name or "<" in name or "(" in name for name in source.values()
    ):
        return None
    kinds = {member["kind"] for member in members}
    if (is_blend or len(kinds) > 1) and not kinds <= {*ALL_MODELS}:
        return None
    table: dict[str, Any] = source or ({} if is_blend else {"kind": details["family"]})
    table |= {
        key: spec[key] for key in ("input", "passes") if spec.get(key) not in (None, "encoded")
    }
    threshold = float(run.summary.set_index("model")["threshold"][model])
    table |= {"search": "none"}
    table |= {"temperature": details["temperature"]} if details["temperature"] != 1 else {}
    table |= {"threshold": threshold} if run.target.task == "binary" and threshold != 0.5 else {}
    listed = [_member(member, is_blend or len(kinds) > 1) for member in members]
    is_plain = (
        len(listed) == 1
        and listed[0].keys() <= {"weight", "seed", "params"}
        and listed[0]["seed"] == study["seed"]
    )
    table |= {"params": listed[0]["params"]} if is_plain else {"members": listed}
    return tomli_w.dumps({"models": {"fixed-blend" if is_blend else model: table}})


def _member(member: dict[str, Any], names_kind: bool) -> dict[str, Any]:
    keys = (
        ["kind"] * names_kind
        + ["weight", "seed"]
        + [key for key in ("bag", "rounds") if member.get(key)]
        + ["row_share"] * (member["row_share"] < 1)
    )
    # TOML has no None, and a key that is left out takes its default.
    params = {key: value for key, value in member["params"].items() if value is not None}
    return {key: member[key] for key in keys} | {"params": params}
