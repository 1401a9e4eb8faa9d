"""Small synthetic data sets. Inputs are named x0, x1...; targets y, or y0, y1..."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from bakeoff.arrays import Array

Count = Annotated[int, Field(ge=2, le=1_000_000)]
Size = Annotated[int, Field(ge=2, le=1_000)]
Rule = Annotated[int, Field(ge=0, le=255)]
Noise = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0)]
_SEGMENTS = "1111110 0110000 1101101 1111001 0110011 1011011 1011111 1110000 1111111 1111011"


@dataclass(frozen=True)
class Generated:
    train: pd.DataFrame
    test: pd.DataFrame | None = None
    task: str = "classification"


def _frame(x: Any, y: Any) -> pd.DataFrame:
    inputs, targets = pd.DataFrame(x).add_prefix("x"), pd.DataFrame(y).add_prefix("y")
    return pd.concat(
        [inputs, targets.set_axis(["y"], axis=1) if targets.shape[1] == 1 else targets], axis=1
    )


def counting(cycle: Size = 10, window: Size = 10, rows: Count = 100) -> Generated:
    """Windows over 0, 1, 2... that wraps around at `cycle`, and the digit that comes next."""
    digits = (np.arange(rows)[:, None] + np.arange(window + 1)) % cycle
    return Generated(_frame(digits[:, :-1], digits[:, -1]))


def bit_shift(bits: Size = 5, rows: Count = 50) -> Generated:
    """One bit is set; the target is its place after a shift to the right, around a ring."""
    place = np.arange(rows) % bits
    return Generated(_frame(np.eye(bits)[place], (place + 1) % bits))


def bump(
    limit: Annotated[float, Field(gt=0, le=1_000)] = 7.0,
    step: Annotated[float, Field(ge=1e-3)] = 0.005,
    noise: Noise = 0.1,
    seed: Seed = 0,
) -> Generated:
    """A straight line with one bump, from -limit to limit."""
    x = np.arange(-limit, limit, step)
    y = x + 5 * np.exp(-((x + 2) ** 2)) + np.random.default_rng(seed).normal(0, noise, len(x))
    return Generated(_frame(x, y), task="regression")


def rule_table(rule: Rule = 30, rows: Count = 400, seed: Seed = 0) -> Generated:
    """A cell's neighbourhood as a number from 0 to 7, and its next state under an elementary rule."""
    neighbourhood = np.random.default_rng(seed).integers(8, size=rows)
    return Generated(_frame(neighbourhood, rule >> neighbourhood & 1))


def automaton(rule: Rule = 30, cells: Size = 20, rows: Count = 1_000, seed: Seed = 0) -> Generated:
    """A ring of cells, as -1 and 1, and its next state. The test rows grow from another start."""
    rng = np.random.default_rng(seed)

    def evolve() -> pd.DataFrame:
        states = [rng.integers(2, size=cells)]
        for _ in range(rows):
            now = states[-1]
            states.append(rule >> (4 * np.roll(now, 1) + 2 * now + np.roll(now, -1)) & 1)
        return _frame(2 * np.array(states[:-1]) - 1, states[1:])

    return Generated(evolve(), evolve())


def gate(
    operation: Literal["or", "and", "xor", "first"] = "or", bias_input: bool = False
) -> Generated:
    """The truth table of two bits. `bias_input` adds a third input that is always 1."""
    bits = np.array(list(product((0, 1), repeat=2)))
    a, b = bits.T
    y = {"or": a | b, "and": a & b, "xor": a ^ b, "first": a}[operation]
    return Generated(_frame(np.column_stack([bits, np.ones(4)]) if bias_input else bits, y))


def plane(
    shape: Literal["blobs", "moons", "saturn"] = "moons",
    rows: Count = 2_000,
    noise: Noise = 0.1,
    seed: Seed = 0,
) -> Generated:
    """Two classes in the plane: two blobs, two half circles, or a disc inside a ring."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    angle = rng.uniform(0, np.pi if shape == "moons" else 2 * np.pi, rows)
    circle, side = np.column_stack([np.cos(angle), np.sin(angle)]), y[:, None]
    centres = {
        "blobs": np.where(side, [1.0, 1.0], [-1.0, -1.0]),
        "moons": np.where(side, [1, 0.5] - circle, circle),
        "saturn": np.where(side, 0.3 * np.sqrt(rng.random((rows, 1))) * circle, circle),
    }
    return Generated(_frame(centres[shape] + rng.normal(0, noise, (rows, 2)), y))


def half_plane(rows: Count = 1_000, seed: Seed = 0) -> Generated:
    """Points in the unit square, 1 where they sum to at most 1; as many again to test on."""
    points: Array = np.random.default_rng(seed).random((2, rows, 2))
    train, test = (_frame(part, (part.sum(axis=1) <= 1).astype(int)) for part in points)
    return Generated(train, test)


def seven_segment(code: Literal["digit", "bits"] = "digit") -> Generated:
    """The lit segments of each digit, and the digit itself or its four bits."""
    lit, digits = [list(map(int, segments)) for segments in _SEGMENTS.split()], np.arange(10)
    return Generated(
        _frame(lit, digits if code == "digit" else digits[:, None] >> np.arange(3, -1, -1) & 1)
    )


GENERATORS: dict[str, Callable[..., Generated]] = {
    generator.__name__.replace("_", "-"): generator
    for generator in (
        counting,
        bit_shift,
        bump,
        rule_table,
        automaton,
        gate,
        plane,
        half_plane,
        seven_segment,
    )
}
