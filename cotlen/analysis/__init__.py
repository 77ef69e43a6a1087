"""`cotlen analyze`: summaries of a sample table, and their rendering as text and HTML."""

from cotlen.analysis.pipeline import analyze
from cotlen.analysis.result import Analysis
from cotlen.analysis.summary import summarize_model

__all__ = ["Analysis", "analyze", "summarize_model"]
