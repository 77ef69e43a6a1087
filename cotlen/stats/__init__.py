"""Statistics of accuracy against length: the paper's estimators in `paper`, and ours in `within_question`."""

from typing import TYPE_CHECKING

from cotlen.utils.lazy import create_lazy_exports

if TYPE_CHECKING:
    from cotlen.stats import calibration, paper, within_question
    from cotlen.stats.bins import BinnedCounts, Bins, is_significant
    from cotlen.stats.estimates import Estimate, GridOutcomes
    from cotlen.stats.verdicts import Criterion, decide_verdict
    from cotlen.stats.wording import format_quantity

__all__ = [
    "BinnedCounts",
    "Bins",
    "Criterion",
    "Estimate",
    "GridOutcomes",
    "calibration",
    "decide_verdict",
    "format_quantity",
    "is_significant",
    "paper",
    "within_question",
]

__getattr__, __dir__ = create_lazy_exports(
    __name__,
    {
        "BinnedCounts": "bins",
        "Bins": "bins",
        "Criterion": "verdicts",
        "Estimate": "estimates",
        "GridOutcomes": "estimates",
        "decide_verdict": "verdicts",
        "format_quantity": "wording",
        "is_significant": "bins",
    },
    submodules=("calibration", "paper", "within_question"),
)
