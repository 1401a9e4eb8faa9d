"""The page and the tables of a suite, or of any runs side by side."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from bakeoff.atomic import write_atomically
from bakeoff.errors import BadInput
from bakeoff.evaluation.ranking import PAIR_COLUMNS, RANK_COLUMNS
from bakeoff.report import canvas, suite_figures
from bakeoff.report.page import TEMPLATES
from bakeoff.runs.csv_text import to_csv
from bakeoff.runs.folder import FACTS, STATE
from bakeoff.runs.ownership import (
    FIGURE_MARK,
    REPORT,
    is_page,
    is_table_across_runs,
    refuse_to_replace,
    starts_like,
)
from bakeoff.runs.run import Run
from bakeoff.runs.suite import SCORE_COLUMNS, Suite

_FIRST_LINES = {
    "scores.csv": ",".join(SCORE_COLUMNS),
    "ranks.csv": ",".join(RANK_COLUMNS),
    "pairs.csv": ",".join(PAIR_COLUMNS),
    "tables.md": "<!-- Written by bakeoff. -->",
    "tables.tex": "% Written by bakeoff. The tables need the package booktabs.",
}


def check_suite_folder(folder: Path, page: str = REPORT, flag: str = "--out") -> None:
    """Before any work is done: nothing of the user's, and no run's own report, would be replaced."""
    if folder.is_file() or (
        page == REPORT and any((folder / name).exists() for name in (FACTS, STATE))
    ):
        raise BadInput(f"{folder} is a file or a single run's folder; give another {flag}")
    refuse_to_replace(folder / page, is_page, f"give another {flag}")
    for name, line in _FIRST_LINES.items():
        refuse_to_replace(folder / name, partial(starts_like, text=line), f"give another {flag}")


def write_suite(suite: Suite, page: str = REPORT) -> None:
    palette, pictures = canvas.colours(suite.scores.dropna(subset="model")), []
    if suite.ranking:
        with canvas.look():
            pictures = [
                suite_figures.critical_differences(suite.ranking, palette),
                suite_figures.rank_against_time(suite, palette),
            ]
    links = {
        name: quote(Path(os.path.relpath(run.path / REPORT, suite.path)).as_posix())
        for name, run in suite.runs.items()
        if is_page(run.path / REPORT)
    }
    shown = [table for table in (suite.ranks_as_text(), suite.scores_as_text()) if not table.empty]
    contents = {
        "scores.csv": to_csv(suite.scores),
        "ranks.csv": to_csv(suite.ranks),
        "pairs.csv": to_csv(suite.pairs),
        "tables.md": "\n\n".join([_FIRST_LINES["tables.md"], *map(_markdown, shown)]) + "\n",
        "tables.tex": "\n".join(
            [
                _FIRST_LINES["tables.tex"],
                *(table.to_latex(index=False, escape=True) for table in shown),
            ]
        ),
        page: TEMPLATES.get_template("suite.html").render(
            suite=suite, pictures=pictures, colours=palette, links=links, pairs=_pairs(suite)
        ),
    }
    for name, content in contents.items():
        write_atomically(suite.path / name, content)
    for picture in pictures:
        if _is_ours_or_new(path := suite.path / "figures" / picture.file):
            write_atomically(path, picture.content)


def _is_ours_or_new(figure: Path) -> bool:
    return not figure.exists() or FIGURE_MARK.encode() in figure.read_bytes()


def _pairs(suite: Suite) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "pair": f"{row['model_a']}, {row['model_b']}",
            "p": f"{row['p_value']:.2g}",
            "Holm's p": f"{row['p_holm']:.2g}",
            "differ": "yes" if row["differs"] else "no",
        }
        for row in suite.pairs.to_dict("records")
    )


def _markdown(table: pd.DataFrame) -> str:
    rows = [
        [re.sub(r"([\\|*_<\[`])", r"\\\1", " ".join(str(cell).split())) for cell in row]
        for row in (table.columns, *table.to_numpy())
    ]
    rows.insert(1, ["---"] * table.shape[1])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def write_across(runs: Sequence[Run], folder: Path) -> Suite:
    check_suite_folder(folder, "across.html", "-o")
    refuse_to_replace(folder / "across.csv", is_table_across_runs, "give another -o")
    by_path = {run.path.resolve(): run for run in runs}
    named = dict(zip(_distinct_names(list(by_path)), by_path.values(), strict=True))
    together = [run.summary.assign(run=name, verdict=run.verdict) for name, run in named.items()]
    write_atomically(folder / "across.csv", to_csv(pd.concat(together)))
    write_suite(suite := Suite(f"Across {len(named)} runs", folder, named), "across.html")
    return suite


def _distinct_names(paths: list[Path]) -> list[str]:
    """Each folder's name, with as many of its parents as it takes to tell it from the others."""

    def name(path: Path) -> str:
        others = [other.parts for other in paths if other != path]
        depths = range(1, len(path.parts) + 1)
        depth = next(
            depth
            for depth in depths
            if all(parts[-depth:] != path.parts[-depth:] for parts in others)
        )
        return "/".join(path.parts[-depth:])

    return list(map(name, paths))
