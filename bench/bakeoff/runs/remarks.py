"""What a reader must know beside the leaderboard, in plain sentences."""

from typing import Any

from bakeoff.judge.verdict import format_score
from bakeoff.runs.run import Run

_BUSY_CORES = 0.25


def remarks(run: Run) -> list[str]:
    summary, facts = run.summary, run.facts
    rows: list[Any] = summary.dropna(subset="score").to_dict("records")
    said = [
        f"{row['model']} failed: {row['error']}"
        for row in summary.dropna(subset="error").to_dict("records")
    ]
    if not rows:
        return said

    def listed(key: str, chosen: list[Any] = rows) -> str:
        return ", ".join(
            f"{row['model']} {format_score(row['metric'], row[key])}" for row in chosen
        )

    validated = summary["validation_score"].notna().any()
    said.append(
        f"* {'is best on validation, and ' * bool(validated)}is what predict uses unless told otherwise."
    )
    guess = "mean" if run.target.task == "regression" else "commonest class"
    said.append(
        f"Always guessing the {guess} would score {format_score(rows[0]['metric'], rows[0]['guess_score'])}."
    )
    if averaged := [row for row in rows if row["members"] > 1]:
        said.append(
            f"Several members make an ensemble. The best single configurations, on validation: {listed('best_trial_score', averaged)}."
        )
    if facts["held_out"] and rows[0]["repeated_rows"]:
        said.append(
            f"{rows[0]['repeated_rows']:,.0f} of {rows[0]['test_rows']:,.0f} test rows repeat a training row. Without them: {listed('score_without_repeats')}."
        )
    for row in rows:
        if row["overrun_seconds"] >= 0.5:
            said.append(f"{row['model']} overran its budget by {row['overrun_seconds']:.1f} s.")
        whole = (run.trials["model"] == row["model"]) & (run.trials["state"] == "complete")
        if row["cut_short"] or (row["trials"] and not whole.any()):
            what = "its final fit was cut short" if row["cut_short"] else "no trial ran to its end"
            said.append(
                f"The budget was too small for {row['model']}: {what}. A larger one extends this run."
            )
    if (looks := summary["test_looks"].max()) > 1:
        said.append(f"This run was extended, so its test rows have been scored {looks} times.")
    if (busy := summary["other_cores"].max()) > _BUSY_CORES * facts["machine"]["cores"]:
        said.append(
            f"The machine was busy: other programs used up to {busy:.1f} of its cores, so the times overstate the cost."
        )
    if facts["study"]["refit_all"]:
        said.append(
            "predict --all-rows uses a refit on all rows, test rows included. That refit is unscored."
        )
    return said
