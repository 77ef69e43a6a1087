"""The vote that `cotlen analyze` recommends, guarded against mixed sampling settings."""

import polars as pl

from cotlen.analysis.assigned import ASSIGNED_COLUMNS
from cotlen.analysis.observed import SETTING_COLUMNS
from cotlen.analysis.shape import list_varying_columns
from cotlen.data.samples import QUESTION
from cotlen.stats.schema import EstimateSummary
from cotlen.vote.curves import compare_votes
from cotlen.vote.schema import VoteComparison


def recommend_votes(
    table: pl.DataFrame, failed_requests: pl.DataFrame, tolerance: float, seed: int
) -> tuple[dict[str, VoteComparison], dict[str, EstimateSummary]]:
    """Return `compare_votes` on `table` and `failed_requests`.

    Across mixed settings, a length-aware vote can win merely by identifying the better setting. A model with
    such a winner, or with several budgets or efforts, is compared again on ballots from one setting each.
    """
    votes, overall_gains = compare_votes(table, seed, tolerance, failed_requests)
    for (name,), rows in table.group_by("model"):
        columns = list_varying_columns(rows, SETTING_COLUMNS)
        has_budgets = any(column in ASSIGNED_COLUMNS for column in columns)
        has_challenger = votes[name]["recommended"] == votes[name].get("challenger")
        if columns and votes[name]["curves"] and (has_challenger or has_budgets):
            failed = failed_requests.filter(model=name)
            if "setting" in columns:  # a failed request has none, so it takes its question's first
                failed = failed.join(rows.group_by(QUESTION).agg(pl.min("setting")), on=QUESTION, how="left")
            stratum = pl.struct("question", *columns).struct.json_encode()
            rows, failed = (frame.with_columns(question=stratum) for frame in (rows, failed))
            stratified = compare_votes(rows, seed, tolerance, failed)[0][name]
            votes[name] = {**stratified, "majority": votes[name]["majority"], "within_settings": True}
    return votes, overall_gains
