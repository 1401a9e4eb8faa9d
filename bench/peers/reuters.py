"""What the built-in Reuters studies reach, over seeds."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from peers.harness import Case, run_command


def cases() -> Iterator[Case]:
    for study, seed in product(("reuters", "reuters-10k"), range(3)):
        yield Case(
            {"study": study, "seed": seed},
            partial(run_command, f"{study}-seed-{seed}", study, "--seed", seed),
        )
