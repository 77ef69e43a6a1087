"""The sample table, the readers that produce it, and downloads of public data."""

from typing import TYPE_CHECKING

from cotlen.utils.lazy import create_lazy_exports

if TYPE_CHECKING:
    from cotlen.data.samples import get_question_indices

__all__ = ["get_question_indices"]

__getattr__, __dir__ = create_lazy_exports(__name__, {"get_question_indices": "samples"})
