"""The summaries that end each chapter: its verdicts, and how its setting differs from the paper's."""

from collections import Counter
from collections.abc import Mapping, Sequence

from IPython.display import HTML, display

from cotlen.book.display import display_markdown, display_table
from cotlen.book.evidence import decide_kind_verdicts, list_llm_evidence, summarize_llms
from cotlen.book.scorecard import render_claims, render_headlines, render_overview, render_part_verdicts
from cotlen.claims import (
    Row,
    build_scorecard_rows,
    build_study_rows,
    group_by_claim,
    list_unrun_findings,
    sort_rows,
)
from cotlen.results import read_with_larger_profiles
from cotlen.stats.verdicts import Finding
from cotlen.stats.wording import join_words
from cotlen.studies.base import StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import Setup


def display_findings(findings: list[Finding], linked: bool = False) -> None:
    """Display `findings` as cards. With `linked`, each links to its claim's chapter."""
    display_scorecard(build_scorecard_rows(findings), linked)


def collect_rows(*results: StudyResult, claims: Sequence[str] = ()) -> list[Row]:
    """Return the scorecard rows of `results` and of their larger recorded profiles. `claims` filters them by id."""
    rows = []
    for result in results:
        for profile_result in read_with_larger_profiles(result):
            rows += build_study_rows(profile_result)
    rows += build_scorecard_rows(list_unrun_findings(*{row["id"] for row in rows}))
    return [row for row in sort_rows(rows) if not claims or row["id"] in claims]


def display_study_findings(*results: StudyResult, claims: Sequence[str] = ()) -> None:
    """Display the cards of `collect_rows`, without links to chapters."""
    display_scorecard(collect_rows(*results, claims=claims), linked=False)


def display_llm_answer(rows: Sequence[Row]) -> None:
    """Display what the scorecard `rows` say of length in real LLMs, and the evidence of each design."""
    display_markdown(f"**The answer, for real LLMs.** {summarize_llms(rows)}\n\n{list_llm_evidence(rows)}")


def display_scorecard(rows: Sequence[Row], linked: bool = True) -> None:
    """Display a card for each claim in the scorecard `rows`. With `linked`, it links to the claim's chapter."""
    display(HTML(render_claims(rows, linked)))


def display_overview(rows: Sequence[Row]) -> None:
    """Display one line for each claim in the scorecard `rows`, with its verdict for each kind of model."""
    display(HTML(render_overview(rows)))


def export_part_verdicts(rows: Sequence[Row]) -> None:
    """Output the verdicts of the scorecard `rows` as JSON, which the build adds to the map of the paper."""
    display({"application/json": render_part_verdicts(rows)}, raw=True)


def display_headlines(rows: Sequence[Row]) -> None:
    """Display what held, what did not, and what real LLMs do, according to the scorecard `rows`."""
    display(HTML(render_headlines(rows)))


def describe_experiments(rows: Sequence[Row]) -> str:
    """Return a sentence that counts the verdicts on the experimental claims in `rows`."""
    claims = group_by_claim(rows)
    counts = Counter(
        verdict for claim_rows in claims for verdict in decide_kind_verdicts(claim_rows).values()
    )
    parts = [f"{count} {verdict}" for verdict, count in counts.most_common()]
    return (
        f"The {len(claims)} experimental claims have {counts.total()} verdicts, one for each kind of model "
        f"that we tested them on: {join_words(parts)}."
    )


def describe_theory(rows: Sequence[Row]) -> str:
    """Return a sentence that counts the formal statements in `rows` by verdict and category of fault."""
    counts = Counter(row["fault"] or row["verdict"] for row in rows)
    labels = {
        "reproduced": "correct as printed",
        "substantive error": "with an error of substance",
        "misprint": "with a misprint",
        "tie": "failing only at an exact tie",
        "ambiguity": "with ambiguous notation",
        "not reproduced": "failing even when corrected",
    }
    parts = [f"{counts[key]} {label}" for key, label in labels.items() if counts[key]]
    return f"Among the paper's {len(rows)} formal statements we find {join_words(parts)}."


def display_differences(setups: Mapping[Profile, Setup], profile: Profile) -> None:
    """Display the settings of `setups[profile]` beside those of the paper."""

    def describe_setup(setup: Setup) -> dict[str, str]:
        task = setup.base.task
        size = setup.base.size
        recipe = setup.base.recipe
        layers = "1 layer" if size.layers == 1 else f"{size.layers} layers"
        return {
            "Difficulties in training": f"{task.min_difficulty} to {task.max_difficulty}",
            "Step sizes": f"1 to {task.max_step}",
            "Model": f"{layers}, width {size.width}, {size.heads} heads",
            "Training": f"{recipe.steps:,} updates of {recipe.batch_size} examples",
            "Optimiser": "SOAP" if recipe.optimizer == "soap" else "AdamW",
            "Spaces are tokens": "yes" if task.spaces else "no",
        }

    settings = describe_setup(setups[profile])
    paper_settings = describe_setup(setups["paper"])
    display_table(
        {"Setting": name, f"Ours ({profile})": value, "The paper's": paper_settings[name]}
        for name, value in settings.items()
    )
