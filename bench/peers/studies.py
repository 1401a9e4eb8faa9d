"""What the plain commands reach: Reuters over seeds, and public tables with only --target."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from peers.harness import Case, Row, run_command
from tables import CLASSIC, table_file


def reuters_cases() -> Iterator[Case]:
    for study, seed in product(("reuters", "reuters-10k"), range(3)):
        yield Case(
            {"study": study, "seed": seed},
            partial(run_command, f"{study}-seed-{seed}", study, "--seed", seed),
        )


def _run_table(name: str) -> list[Row]:
    path, target = table_file(name)
    return run_command(name, path, "--target", target)


def table_cases() -> Iterator[Case]:
    for name in CLASSIC:
        yield Case({"data": name}, partial(_run_table, name))
