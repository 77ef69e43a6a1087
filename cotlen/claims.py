"""The scorecard, which joins the findings of every study and theorem check to their claims."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from cotlen import results
from cotlen.errors import require
from cotlen.stats.claims import Claim
from cotlen.stats.verdicts import Finding
from cotlen.stats.wording import format_sentence
from cotlen.studies import get_study, response_claims
from cotlen.studies.base import StudyResult
from cotlen.studies.profiles import parse_profile
from cotlen.studies.registry import STUDIES, STUDIES_BY_NAME
from cotlen.theory import claims as formal_claims
from cotlen.theory import statements

__all__ = ["CLAIMS", "LLM_LENGTH_CLAIM_IDS", "build_study_rows", "scorecard"]

type Row = dict[str, Any]

_ROW_FIELDS = ("id", "source", "statement", "paper", "chapter", "short")  # the fields of `Claim` in a row
_STUDY_CLAIMS = [claim for study in STUDIES_BY_NAME.values() for claim in study.claims]


def _collect_claims() -> tuple[Claim, ...]:
    """Return the first study's claim for each id, in the order of the chapters, and then the formal statements."""
    claims_by_id: dict[str, Claim] = {}
    for claim in _STUDY_CLAIMS:
        claims_by_id.setdefault(claim.id, claim)
    claims = sorted(
        claims_by_id.values(), key=lambda claim: (claim.listed_after or claim.chapter, claim.chapter)
    )
    return (*claims, *formal_claims.CLAIMS)


CLAIMS = _collect_claims()
LLM_LENGTH_CLAIM_IDS = tuple(claim.id for claim in response_claims.CLAIMS)


def list_unrun_findings(*claim_ids: str) -> list[Finding]:
    """Return a "not run" row for each claim with no table of the paper's models. `claim_ids` filters them."""
    findings = []
    for name, study in STUDIES_BY_NAME.items():
        is_recorded = not study.paper_command and "paper" in results.list_recorded_profiles(name)
        if study.paper_models and not is_recorded:
            command = study.paper_command or f"cotlen run {name} --profile paper --record"
            findings += [
                Finding(claim_id, "not run", scale=study.paper_models, command=command)
                for claim_id in dict.fromkeys(claim.id for claim in study.claims)
            ]
    return [finding for finding in findings if not claim_ids or finding.id in claim_ids]


def scorecard(profile: str | None = None) -> list[Row]:
    """Return a row for each claim and source of evidence, with the keys that `cotlen claims --json` prints.

    Args:
        profile: The profile at which to compute the studies in `STUDIES`. The other studies, and all of them
            if it is None, are read from the recorded tables.
    """
    if profile:
        results.run_studies(STUDIES, parse_profile(profile))
    rows = build_scorecard_rows(statements.check_statements())
    for study in STUDIES_BY_NAME:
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
    claims = [*_STUDY_CLAIMS, *formal_claims.CLAIMS]
    observations = {}
    if result:
        study = get_study(result.study)
        claims = [*study.claims, *claims]
        observations = {claim.id: observe(result) for claim, observe in study.observers.items()}
    rows = []
    for finding in findings:
        claim = _find_claim(finding, claims)
        claim_fields = {name: getattr(claim, name) for name in _ROW_FIELDS}
        texts = {"observed": observations.get(claim.id, ""), "ours": _describe_finding(claim, finding)}
        rows.append(claim_fields | asdict(finding) | texts)
    return sort_rows(rows)


def _find_claim(finding: Finding, claims: Sequence[Claim]) -> Claim:
    """Return the first of `claims` with the `id` of `finding`, preferring one that has its `measure` too."""
    matches = [claim for claim in claims if claim.id == finding.id]
    require(matches, f"add {finding.id} to the `claims` of its study: no claim has that id")
    return next(
        (claim for claim in matches if claim.measure and claim.measure == finding.measure), matches[0]
    )


def _describe_finding(claim: Claim, finding: Finding) -> str:
    """Return the estimate of `finding` as a sentence, after the correction if there is one."""
    if finding.estimate is None:
        return "" if finding.verdict == "not run" else "These data give no estimate."
    sentence = format_sentence(claim.wording, finding.estimate, finding.interval)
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
