"""Accuracy against the token budget, and the smallest budget that keeps it."""

from cotlen.analysis.budget.sentences import describe_budget, tabulate_budget
from cotlen.analysis.budget.summary import decide_budget, estimate_budget
from cotlen.stats.budget_schema import BudgetSummary

__all__ = ["BudgetSummary", "decide_budget", "describe_budget", "estimate_budget", "tabulate_budget"]
