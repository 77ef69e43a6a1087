"""Accuracy against the token budget, and the smallest budget that keeps it."""

from cotlen.analysis.budget.sentences import describe_budget, tabulate_budget
from cotlen.analysis.budget.summary import estimate_budget
from cotlen.stats.budget_schema import BudgetSummary

__all__ = ["BudgetSummary", "describe_budget", "estimate_budget", "tabulate_budget"]
