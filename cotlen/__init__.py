"""Chain-of-thought length: experiments, theory and analysis."""

from typing import TYPE_CHECKING

from cotlen.utils.lazy import create_lazy_exports

if TYPE_CHECKING:
    from cotlen.analysis.pipeline import analyze
    from cotlen.data.lengths import count_steps
    from cotlen.data.samples import read_samples
    from cotlen.grading import extract_answer, grade

__all__ = ["analyze", "count_steps", "extract_answer", "grade", "read_samples"]

# `import cotlen` loads no third-party library.
__getattr__, __dir__ = create_lazy_exports(
    __name__,
    {
        "analyze": "analysis.pipeline",
        "count_steps": "data.lengths",
        "extract_answer": "grading",
        "grade": "grading",
        "read_samples": "data.samples",
    },
    submodules=("stats", "theory", "vote"),
)
