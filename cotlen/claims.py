"""Every claim of the paper, and the scorecard that gives each a computed verdict."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any

from cotlen import results
from cotlen.errors import require
from cotlen.stats.estimates import format_interval
from cotlen.stats.verdicts import Finding
from cotlen.stats.wording import format_sentence
from cotlen.studies import SLOW_STUDIES, STUDIES, observations
from cotlen.studies.base import StudyResult
from cotlen.studies.peak_claims import PEAK_MARGIN_WORDING
from cotlen.studies.profiles import parse_profile
from cotlen.theory import statements

__all__ = ["CLAIMS", "LLM_LENGTH_CLAIM_IDS", "build_study_rows", "format_row_estimate", "scorecard"]

type Row = dict[str, Any]


@dataclass(frozen=True)
class Claim:
    """A claim of the paper, with all the text that the scorecard shows for it.

    Attributes:
        id: The `id` of the findings that test the claim.
        source: Where the paper makes it.
        statement: The claim, in plain words.
        paper: The paper's own result and setting.
        chapter: The notebook that tests it.
        short: An experimental claim as a question that "yes" confirms, for summaries.
        wordings: For each prefix of a finding's `measure`, a template for `format_sentence`. A finding that
            matches no prefix is shown as its `measure` and its estimate.
        observers: For a study's name, a function that describes its result in the unit of `paper`.
        correction: The corrected form of a formal statement, shown if the verdict is "corrected".
        is_headline: Whether the front page shows the claim.
    """

    id: str
    source: str
    statement: str
    paper: str
    chapter: str
    short: str = ""
    wordings: Mapping[str, str] = field(default_factory=dict)
    observers: Mapping[str, Callable[[StudyResult], str]] = field(default_factory=dict)
    correction: str = ""
    is_headline: bool = False


_ROW_FIELDS = ("id", "source", "statement", "paper", "chapter", "short")  # the fields of `Claim` in a row
# The studies that have a chapter other than that of the claims which they test.
_STUDY_CHAPTERS = {"budget": "09_checks", "reasoning": "17_reasoning_models"}
_GPT2_PEAK = {
    "peak accuracy minus that of the closer end": f"{PEAK_MARGIN_WORDING} That is a mean over difficulties."
}
_BUDGET_RATIO = "the budget that gives 90% of the best accuracy"
_WRONG_WAY = {
    "largest move of N* the wrong way": "The best length itself moves the opposite way by up to {:steps}."
}


def _describe_reasoning_vote(_: StudyResult) -> str:
    """Give Length-Filtered Vote's gain on Qwen3, from the recorded table of the reasoning study."""
    gains = results.read_recorded("reasoning", "laptop").samples.filter(kind="vote", vote="length_filtered")
    value, *interval = gains.select("value", "low", "high").row(0)
    template = (
        "On Qwen3 reasoning models, which have no test below, its gain over majority vote is {:points}."
    )
    return format_sentence(template, value, interval)


CLAIMS = (
    Claim(
        "u-arithmetic",
        "Figure 1a",
        "On sums, accuracy rises and then falls as chains get longer",
        "Accuracy peaks at a middle length, for a GPT-2 of 6 layers on sums of 12 to 80 additions.",
        "04_scaling",
        "Does accuracy on sums rise and then fall as chains get longer?",
        wordings=_GPT2_PEAK,
        observers={"scaling": observations.describe_peak, "budget": observations.describe_resource_law},
        is_headline=True,
    ),
    Claim(
        "length-grows-with-difficulty",
        "Figures 1a, 3b",
        "The best length grows with difficulty",
        "Best lengths of 4, 5, 8 and 10 steps, for 16, 24, 32 and 40 additions (Table 1). Doubling the "
        "difficulty multiplies them by about 2.",
        "04_scaling",
        "Do harder sums need longer chains?",
        wordings={
            "slope of log N* on log T": "Doubling the difficulty multiplies the best length by {:doubling}."
        },
        observers={"scaling": observations.describe_best_lengths},
        is_headline=True,
    ),
    Claim(
        "step-grows-with-difficulty",
        "Figure 3a",
        "The best step size grows with difficulty",
        "It rises in Figure 3a. Table 1 has best step sizes of 4, 5, 4 and 4, for 16, 24, 32 and 40 additions.",
        "04_scaling",
        "Do harder sums need larger steps?",
        wordings={
            "slope of log t* on log T": "Doubling the difficulty multiplies the best step size by {:doubling}."
        },
        observers={"scaling": observations.describe_best_steps},
    ),
    Claim(
        "length-falls-with-size",
        "Figure 3b",
        "The best length falls as models get larger",
        "At every difficulty, the best length falls as the model grows from 5 layers to 9.",
        "04_scaling",
        "Do larger models do best with shorter chains?",
        wordings={
            "N* of the smallest model over that of the largest": (
                "The smallest model's best length is {:times} the largest's."
            ),
        },
        observers={"scaling": observations.describe_lengths_by_size},
        is_headline=True,
    ),
    Claim(
        "u-triangle",
        "Figure 1b",
        "On number triangles, accuracy rises and then falls as chains get longer",
        "Accuracy peaks at a middle length, for a GPT-2 of 5 layers.",
        "05_triangle",
        "Does accuracy rise and then fall on a second task, number triangles?",
        wordings=_GPT2_PEAK,
    ),
    Claim(
        "loops-help-hard-steps",
        "Figure 3c",
        "Looping a layer more often helps most when steps are hard",
        "The lead of 9 loops over 6 widens as steps grow from 1 addition to 8.",
        "06_loops",
        "Does looping a layer more often help most when steps are hard?",
        wordings={
            "growth of the gap in accuracy for each operator": (
                "With each further addition in a step, the lead of the model with more loops gets "
                "{:points:wider:narrower}."
            ),
        },
    ),
    Claim(
        "correction-shortens",
        "Table 1",
        "Training on corrected mistakes shortens the best length",
        "Best lengths go from 4, 5, 8 and 10 steps to 2, 2, 3 and 5, for 16, 24, 32 and 40 additions.",
        "07_self_correction",
        "Does training on corrected mistakes shorten the best length?",
        wordings={
            "N* without self-correction over N* with it": (
                "Without self-correction the best length is {:times} what it is with it."
            ),
        },
        observers={"correction": observations.describe_correction_lengths},
    ),
    Claim(
        "correction-keeps-accuracy",
        "Section 3.2",
        "Training on corrected mistakes costs no accuracy",
        "No loss of accuracy. The paper gives no number.",
        "07_self_correction",
        "Is training on corrected mistakes free of any cost in accuracy?",
        wordings={
            "best accuracy with self-correction minus without it": (
                "With self-correction, the best accuracy is {:points:higher:lower}."
            ),
        },
        observers={"correction": observations.describe_extended_correction},
    ),
    Claim(
        "best-length-data-helps",
        "Figures 5a, 5b",
        "Training on best-length chains beats training on mixed lengths",
        "Higher accuracy at both 6 and 9 layers, when the models choose their own length.",
        "08_best_length",
        "Does training on best-length chains beat training on mixed lengths?",
        wordings={
            "gain in accuracy at a freely chosen length": (
                "Trained on the best length, the model scores {:points:above:below} its twin trained "
                "on mixed lengths."
            ),
        },
    ),
    Claim(
        "small-beats-large",
        "Figures 5a, 5b",
        "A small model trained on best-length chains beats a large one trained on mixed lengths",
        "6 layers score above 9, by more on harder sums.",
        "08_best_length",
        "Can a small model trained on best-length chains beat a larger one?",
        wordings={
            "gain in accuracy at a freely chosen length": "The small model scores {:points:above:below} the large one."
        },
        observers={"best_length": observations.describe_large_model},
    ),
    Claim(
        "best-length-explains-gain",
        "Section 5.1",
        "That gain comes from the length being the best, and not from training on one length",
        "This is the paper's explanation. It has no control with another single length.",
        "08_best_length",
        "Does best-length training help mostly because the length is the best?",
        wordings={
            "share of the gain that training on the longest": (
                "The share of the gain that training on the longest chains alone does not give is {:percent}."
            ),
        },
        observers={"best_length": observations.describe_single_lengths},
    ),
    Claim(
        "long-chains-add-errors",
        "Section 4",
        "Long chains fail because errors add up, and not only because late positions are rare in training",
        "Assumed by the theory, and not tested.",
        "09_checks",
        "Do long chains still fail when every position is trained equally?",
        wordings={
            "peak accuracy minus that of the longest chain": (
                "With every position trained equally, accuracy at the best middle length is "
                "{:points:above:below} that of the longest chain."
            ),
        },
    ),
    Claim(
        "long-chains-fail-alone",
        "Section 4",
        "Long chains fail because errors add up, and not only because one model must learn every step size",
        "Assumed by the theory, and not tested.",
        "10_long_chains",
        "Do long chains still fail in a model trained on nothing else?",
        wordings={
            "accuracy of the middle length minus that of the longest chain": (
                "With a separate model for each length, the middle length scores "
                "{:points:above:below} the longest chain."
            ),
        },
        observers={"long_chains": observations.describe_specialist},
    ),
    Claim(
        "steps-fail-independently",
        "Section 4",
        "An error in one step does not make later steps more likely to fail",
        "Assumed by the theory, and not tested.",
        "10_long_chains",
        "Are later steps as accurate after errors as they are without?",
        wordings={
            "change in the share of flawless second halves": (
                "After a first half of wrong steps, the share of flawless second halves is {:points:higher:lower}."
            ),
        },
    ),
    Claim(
        "subquestion-loss-flat-in-step",
        "Appendix H.2",
        "Copying out a sub-question is about as hard at any step size",
        "Its loss differs about 3 times between the smallest and the largest step.",
        "29_theory_on_models",
        "Is copying out a sub-question about as hard at any step size?",
        wordings={
            "ratio of the sub-question losses at the two extreme step sizes": (
                "Its loss differs {:times} between the smallest and the largest step."
            ),
        },
    ),
    Claim(
        "subanswer-loss-varies-more",
        "Appendix H.2",
        "Step size affects adding far more than it affects copying",
        "The sub-answer's loss varies about 3,000 times as much as the sub-question's (10,000 against 3).",
        "29_theory_on_models",
        "Does step size affect adding far more than it affects copying?",
        wordings={
            "the sub-answers' loss ratio between the extreme step sizes": (
                "The sub-answer's loss varies {:times} as much as the sub-question's."
            ),
        },
    ),
    Claim(
        "subquestion-loss-flat-in-size",
        "Appendix H.2",
        "Copying out a sub-question is about as hard for any model size",
        "The smallest model's loss is about equal to the largest's, from 5 layers to 9.",
        "29_theory_on_models",
        "Is copying about as hard for any model size?",
        wordings={
            "sub-question loss of the smallest model over that of the largest": (
                "The smallest model's loss is {:times} the largest's."
            ),
        },
    ),
    Claim(
        "ppo-finds-best-length",
        "Figure 4",
        "Reinforcement learning settles on the best length",
        "PPO settles on 5 steps, which is the most accurate length, on sums of 24 additions.",
        "12_rl",
        "Does rewarding right answers lead to the best length, if the choice of length learns faster than the rest?",
        wordings={
            "accuracy of the best length minus that of the chosen lengths": (
                "The lengths that training settles on were {:points} less accurate than the best."
            ),
        },
        observers={"rl": observations.describe_final_lengths},
        is_headline=True,
    ),
    Claim(
        "rl-calibrates",
        "Section 3.2",
        "Reinforcement learning shortens chains that are too long, and lengthens ones too short",
        "Shown only from a mixed start: chains of about 5, 12 and 24 steps become chains of 5.",
        "12_rl",
        "If the choice of length learns faster, does reward shorten long chains and lengthen short ones?",
        wordings={
            "factor by which the geometric mean length falls": "From a long start, chains become {:times} shorter.",
            "factor by which the geometric mean length rises": "From a short start, chains become {:times} longer.",
        },
    ),
    Claim(
        "u-llms",
        "Figure 1c",
        "For LLMs, accuracy rises and then falls as responses get longer",
        "Reported for Qwen2.5 models of 1.5 to 72 billion weights. The figure compares only "
        "the best length with the longest.",
        "13_llms",
        "Do real language models show the same rise and fall?",
        wordings={
            "held-out accuracy of the best length minus the closer end": PEAK_MARGIN_WORDING,
            "accuracy at the best budget minus that with none": (
                "Accuracy at the best limit on thinking is {:points:above:below} that with no limit."
            ),
        },
        observers={"llms": observations.describe_assigned_steps},
        is_headline=True,
    ),
    Claim(
        "best-beats-longest",
        "Figure 1c; Tables 3, 5",
        "For LLMs, the best length beats the longest",
        "The best length scores 20 to 73 points above the longest on MATH500, and 5 to 8 on WinoGrande.",
        "13_llms",
        "Does an LLM's best length beat its longest?",
        wordings={
            "held-out accuracy of the best length minus the longest": (
                "The best length scores {:points:above:below} the longest."
            ),
        },
    ),
    Claim(
        "larger-llms-peak-earlier",
        "Figure 2a; Tables 2, 3, 5",
        "Larger LLMs do best with shorter responses",
        "Best lengths of 11, 10, 3 and 4 steps for Qwen2.5 1.5B, 7B, 32B and 72B, so the "
        "smallest model's is 7 steps longer.",
        "13_llms",
        "Do larger LLMs do best with shorter responses?",
        wordings={
            "N* of the smaller model minus the larger": "The smaller model's best length is {:steps:longer:shorter}.",
            _BUDGET_RATIO: "To reach 90% of its best accuracy, the smallest model needs {:times} the thinking "
            "of the largest. This stops thinking early, where the paper changes the size of steps.",
        },
    ),
    Claim(
        "harder-questions-peak-later",
        "Figures 2b, 7; Tables 2, 4, 6",
        "For LLMs, harder questions need longer responses",
        "Correlations of 0.20 to 0.43 between a question's error rate and its best length.",
        "13_llms",
        "Do LLMs need longer responses for harder questions?",
        wordings={
            "N* of the hardest third of the questions minus the easiest": (
                "The best length of the hardest questions is {:steps:longer:shorter} than that of the easiest."
            ),
            _BUDGET_RATIO: "To reach 90% of their best accuracy, harder questions need {:times} the thinking "
            "of easier ones. This stops thinking early, where the paper changes the size of steps.",
        },
        observers={"public": observations.describe_difficulty_correlation},
    ),
    Claim(
        "filtered-vote-wins",
        "Figures 5c, 5d",
        "A vote that filters responses by length beats a majority vote",
        "It scores above majority vote for LLaMA3-8B and Qwen2.5-7B on GPQA. The text gives no number.",
        "15_voting",
        "Does filtering responses by length improve a majority vote?",
        wordings={"accuracy over majority vote": "It scores {:points:above:below} majority vote."},
        observers={"public": _describe_reasoning_vote},
        is_headline=True,
    ),
    Claim(
        "grpo-shortens",
        "Figure 2c; Table 7",
        "Training an LLM with GRPO can shorten its responses",
        "Responses get shorter as accuracy rises, for Qwen2.5-7B-Instruct on coding problems.",
        "16_grpo",
        "Can reinforcement learning shorten an LLM's responses?",
        wordings={"fall in tokens of a finished": "Finished responses get {:tokens:shorter:longer}."},
    ),
    Claim(
        "prop-4.1",
        "Proposition 4.1",
        "A chain's accuracy is the product of its steps' chances of success",
        "Proved, for steps that fail independently.",
        "22_optimal_length",
        wordings={
            "largest gap to simulation": "The formula is within {} standard errors of simulated chains."
        },
    ),
    Claim(
        "thm-4.2",
        "Theorem 4.2",
        "A formula gives the best length, through Lambert's W function",
        "N* = TZ / (M(Z + 1)), with Z = W₋₁(-(1 - T/(Ce))). W₋₁ is the function's lower branch.",
        "22_optimal_length",
        wordings={
            "share of settings where the printed formula": (
                "The printed formula has no real value in {:percent} of the settings that we tried."
            ),
        },
        correction="Z = W₋₁(-(1 - T/C)/e): e divides the whole bracket.",
    ),
    Claim(
        "cor-4.3",
        "Corollary 4.3",
        "The best length and step size grow with difficulty, and the best length falls with ability",
        "Proved, up to 90% of the hardest difficulty in training.",
        "23_scaling_laws",
        wordings={
            "share of grid moves in the stated direction": "{:percent} of the changes that we tried go the stated way."
        },
    ),
    Claim(
        "cor-4.4",
        "Corollary 4.4",
        "Following the gradient of the reward leads to the best length",
        "The policy ends with all its probability on one best length.",
        "24_bandit",
        wordings={
            "least final weight on a single best length": "In the worst case, one best length gets only {:percent}."
        },
        correction="The policy ends with all its probability on the best lengths, and tied ones may share it.",
    ),
    Claim(
        "thm-i.3",
        "Theorem I.3",
        "For any error rate with a few natural properties, the best length has a lower bound",
        "The bound holds whenever the best length is above 1 step.",
        "25_general_errors",
        wordings={
            "largest ratio of the lower bound to N*": "As printed, the bound reaches {:times} the best length."
        },
        correction="The bound holds whenever the best length is at least 2 steps.",
    ),
    Claim(
        "cor-i.4",
        "Corollary I.4",
        "For such error rates, the best length falls with ability",
        "Stated of N(M, T), which reads as the best length.",
        "25_general_errors",
        wordings=_WRONG_WAY,
        correction="The lower bound on the best length falls with ability.",
    ),
    Claim(
        "cor-i.5",
        "Corollary I.5",
        "For such error rates, the best length grows with difficulty",
        "Stated of N(M, T), which reads as the best length.",
        "25_general_errors",
        wordings=_WRONG_WAY,
        correction="The lower bound on the best length grows with difficulty.",
    ),
    Claim(
        "thm-i.6",
        "Theorem I.6",
        "With random error rates, accuracy has an upper bound that rises and then falls",
        "The bound holds, and it always rises and then falls.",
        "26_random_errors",
        wordings={
            "share of settings where the bound rises": (
                "It rises and then falls in {:percent} of the settings that we tried."
            ),
        },
        correction="The bound holds, but in some settings it only falls.",
    ),
    Claim(
        "lemma-j.1",
        "Lemma J.1",
        "Accuracy is already falling at a certain length, as Corollary 4.3 needs",
        "The slope there is negative.",
        "23_scaling_laws",
        wordings={"largest F(x0)": "The largest slope that we find there is {}."},
    ),
    Claim(
        "lemma-j.2",
        "Lemma J.2",
        "The moments of a beta variable have a simple upper bound, as Theorem I.6 needs",
        "No moment exceeds its bound.",
        "26_random_errors",
        wordings={"largest ratio of the moment to its bound": "Each moment is at most {:times} its bound."},
    ),
)


LLM_LENGTH_CLAIM_IDS = (
    "u-llms",
    "best-beats-longest",
    "larger-llms-peak-earlier",
    "harder-questions-peak-later",
)


@dataclass(frozen=True)
class _PaperExperiment:
    """An experiment that needs the paper's own models."""

    study: str | None  # the study that records it, if any
    claims: tuple[str, ...]
    scale: str
    command: str

    def is_recorded(self) -> bool:
        return self.study is not None and "paper" in results.list_recorded_profiles(self.study)


_PAPER_EXPERIMENTS = (
    _PaperExperiment(
        "llms", LLM_LENGTH_CLAIM_IDS, "Qwen2.5 1.5B to 72B", "cotlen run llms --profile paper --record"
    ),
    _PaperExperiment(
        "llm_voting",
        ("filtered-vote-wins",),
        "LLaMA3-8B and Qwen2.5-7B on GPQA",
        "cotlen run llm_voting --profile paper --record",
    ),
    _PaperExperiment(None, ("grpo-shortens",), "Qwen2.5-7B on LeetCode-2K", "cotlen rl leetcode"),
)


def list_unrun_findings(*claim_ids: str) -> list[Finding]:
    """Return a "not run" row for each claim with no table of the paper's models. `claim_ids` filters them."""
    return [
        Finding(claim, "not run", scale=experiment.scale, command=experiment.command)
        for experiment in _PAPER_EXPERIMENTS
        if not experiment.is_recorded()
        for claim in experiment.claims
        if not claim_ids or claim in claim_ids
    ]


def scorecard(profile: str | None = None) -> list[Row]:
    """Return a row for each claim and source of evidence, with the keys that `cotlen claims --json` prints.

    Args:
        profile: The profile at which to compute the studies in `STUDIES`. The other studies, and all of them
            if it is None, are read from the recorded tables.
    """
    if profile:
        results.run_studies(STUDIES, parse_profile(profile))
    rows = build_scorecard_rows(statements.check_statements())
    for study in STUDIES + SLOW_STUDIES:
        if profile and study in STUDIES:
            rows += build_study_rows(results.load(study, profile))
        else:
            for recorded_profile in results.list_recorded_profiles(study):
                rows += build_study_rows(results.read_recorded(study, recorded_profile))
    return sort_rows(rows + build_scorecard_rows(list_unrun_findings()))


def sort_rows(rows: Sequence[Row]) -> list[Row]:
    """Return `rows` in the order of `CLAIMS`."""
    return [row for claim in CLAIMS for row in rows if row["id"] == claim.id]


def group_by_claim(rows: Sequence[Row]) -> list[list[Row]]:
    """Split `rows`, which are in the order of `sort_rows`, into one list for each claim."""
    return [list(group) for _, group in groupby(rows, lambda row: row["id"])]


def build_study_rows(result: StudyResult) -> list[Row]:
    """Return the scorecard rows of one study.

    Args:
        result: The study's result, as `cotlen.results.load` returns it.
    """
    return build_scorecard_rows(result.findings(), result)


def build_scorecard_rows(findings: Iterable[Finding], result: StudyResult | None = None) -> list[Row]:
    """Join `findings` to their claims, in the order of `CLAIMS`. `result` is their source, for `observed`."""
    findings = list(findings)
    unknown_ids = sorted({finding.id for finding in findings} - {claim.id for claim in CLAIMS})
    require(not unknown_ids, f"add {', '.join(unknown_ids)} to cotlen.claims.CLAIMS: no claim has that id")
    rows = []
    for claim in CLAIMS:
        claim_findings = [finding for finding in findings if finding.id == claim.id]
        observed = ""
        if claim_findings and result and result.study in claim.observers:
            observed = claim.observers[result.study](result)
        claim_fields = {name: getattr(claim, name) for name in _ROW_FIELDS}
        if result and result.study in _STUDY_CHAPTERS:
            claim_fields["chapter"] = _STUDY_CHAPTERS[result.study]
        for finding in claim_findings:
            texts = {"observed": observed, "ours": _describe_finding(claim, finding)}
            rows.append(claim_fields | asdict(finding) | texts)
    return rows


def _describe_finding(claim: Claim, finding: Finding) -> str:
    """Return the estimate of `finding` as a sentence, after the correction if there is one."""
    if finding.estimate is None:
        return "" if finding.verdict == "not run" else "These data give no estimate."
    template = next(
        (text for prefix, text in claim.wordings.items() if finding.measure.startswith(prefix)), None
    )
    if template is None:
        return f"{finding.measure[:1].upper()}{finding.measure[1:]}: {format_row_estimate(asdict(finding))}."
    sentence = format_sentence(template, finding.estimate, finding.interval)
    return f"{claim.correction} {sentence}".strip() if finding.verdict == "corrected" else sentence


def describe_scale(row: Row) -> str:
    """Return the `scale` of `row` for a reader: model sizes in words, and a long list of models as a count."""
    names, separator, details = row["scale"].partition(" (")
    if names.count(", ") >= 3:
        names = f"{names.count(', ') + 1} LLMs"
    text = re.sub(r"\b(\d+)x(\d+)\b", r"\1-layer, \2-wide", names + separator + details)
    text = re.sub(r"\bsum-(\d+)\b", r"adding \1 digits", text)
    return text if row["profile"] in (None, "laptop") else f"{text}, {row['profile']} profile"


def describe_reason(row: Row) -> str:
    """Return the `reason` of `row` as a sentence, or the command that computes a row that is not run."""
    if row["command"]:
        return f"To run it: {row['command']}"
    if not row["reason"]:
        return ""
    return f"{row['fault'].capitalize() if row['fault'] else 'Why inconclusive'}: {row['reason']}."


def format_row_estimate(row: Row) -> str:
    """Format the estimate and interval of a scorecard `row`, with fewer decimals for larger values."""
    value = row["estimate"]
    if value is None:
        return ""
    if row["interval"] is None:
        return f"{value:.3g}"
    low, high = row["interval"]
    decimals = 3 if abs(value) < 1 else 2 if abs(value) < 100 else 0
    return format_interval(value, low, high, f".{decimals}f")
