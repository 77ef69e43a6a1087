"""How the scorecard's rows combine: into one verdict for each claim and kind of model, and one answer on LLMs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from cotlen.claims import Row, describe_scale
from cotlen.stats.wording import join_words

Design = Literal["steps", "budget", "observed"]

LLM_CLAIM_ID = "u-llms"
LLM_CHAPTER = "14_llms"
_REASONING_CHAPTER = "18_reasoning_models"
_DESIGN_LABELS: dict[Design, str] = {
    "steps": "Steps that we force or demonstrate",
    "budget": "Thinking that is stopped at a forced budget",
    "observed": "Lengths that we only observe",
}


def get_model_kind(row: Row) -> str:
    """Return the kind of model that `row` tests, or "" for a formal statement."""
    if not (row["profile"] or row["command"]):
        return ""
    if row["scale"].startswith("GPT-2"):
        return "our GPT-2s"
    return "reasoning models" if row["chapter"] == _REASONING_CHAPTER else "chat LLMs"


def get_design(row: Row) -> Design:
    """Return how the lengths of `row` came about."""
    if "observed length" in row["measure"]:
        return "observed"
    return "budget" if "budget" in row["measure"] else "steps"


def group_by_model_kind(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Split one claim's `rows` by `get_model_kind`."""
    groups = defaultdict(list)
    for row in rows:
        groups[get_model_kind(row)].append(row)
    return dict(groups)


def combine_verdicts(rows: Sequence[Row]) -> tuple[str, list[Row]]:
    """Return the verdict on one claim's `rows`, and the rows that it rests on.

    A row that was not run, or whose experiment could not have shown the effect, does not outvote the others.
    If there are no others, the verdict rests on the strongest: one with assigned lengths and an interval.
    """
    run_rows = [row for row in rows if row["verdict"] != "not run"]
    if not run_rows:
        return "not run", list(rows)
    if valid_rows := [row for row in run_rows if row["is_valid"]]:
        verdicts = {row["verdict"] for row in valid_rows}
        return verdicts.pop() if len(verdicts) == 1 else "inconclusive", valid_rows
    return "inconclusive", [
        min(run_rows, key=lambda row: (not row["interval"], get_design(row) == "observed"))
    ]


def decide_kind_verdicts(rows: Sequence[Row]) -> dict[str, str]:
    """Return the verdict on one claim's `rows` for each kind of model."""
    return {kind: combine_verdicts(group)[0] for kind, group in group_by_model_kind(rows).items()}


def _select_fall_tests(rows: Sequence[Row]) -> list[Row]:
    """Return the rows that estimate an LLM's accuracy at its best length minus that at its longest."""
    return [
        row
        for row in rows
        if row["estimate"] is not None
        and row["id"] == (LLM_CLAIM_ID if get_design(row) == "budget" else "best-beats-longest")
    ]


def _count_falls(rows: Sequence[Row]) -> str:
    fall_count = sum(bool(row["interval"]) and row["interval"][0] > 0 for row in rows)
    return f"{fall_count or 'none'} of {len(rows)} tests"


def summarize_llms(rows: Sequence[Row]) -> str:
    """Return what the scorecard `rows` say of length in real LLMs, in three sentences at most."""
    tests = _select_fall_tests(rows)
    sentences = []
    if assigned := [row for row in tests if get_design(row) != "observed"]:
        sentences.append(
            f"When we set how long they reason, the longest setting is beaten in {_count_falls(assigned)}."
        )
    if observed := [row for row in tests if get_design(row) == "observed"]:
        sentences.append(
            f"When they choose, their longest responses are beaten in {_count_falls(observed)}, "
            "which is only an association."
        )
    verdicts = decide_kind_verdicts([row for row in rows if row["id"] == LLM_CLAIM_ID])
    outcomes = list(dict.fromkeys(verdicts.values()))
    if len(outcomes) > 1:
        outcomes = [f"{verdict} on {kind}" for kind, verdict in verdicts.items()]
    return " ".join([*sentences, f"The paper's rise and fall is {join_words(outcomes)}."])


def list_llm_evidence(rows: Sequence[Row]) -> str:
    """Return a Markdown list of the evidence behind `summarize_llms`, with an item for each design."""
    items = []
    for design, label in _DESIGN_LABELS.items():
        tests = [row for row in _select_fall_tests(rows) if get_design(row) == design]
        # An observation gives the accuracies themselves, which say more than a best length at the edge.
        observations = dict.fromkeys(
            row["observed"]
            for row in rows
            if row["id"] == LLM_CLAIM_ID and get_design(row) == design and row["observed"]
        )
        sentences = list(observations) or [f"*{describe_scale(row)}:* {row['ours']}" for row in tests]
        chapters = dict.fromkeys(row["chapter"] for row in tests if row["chapter"] != LLM_CHAPTER)
        sentences += [f"See {{doc}}`the chapter <{chapter}>` on these models." for chapter in chapters]
        if tests:
            items.append(f"- **{label}.** {' '.join(sentences)}")
    return "\n".join(items)
