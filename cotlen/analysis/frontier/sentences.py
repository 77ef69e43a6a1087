"""The frontier as text, for the terminal, the report and notebooks."""

import numpy as np

from cotlen.vote.frontier_schema import Frontier, Policy, PolicyScore
from cotlen.vote.registry import VOTES

_MAX_ROWS = 10


def has_alternatives(frontier: Frontier) -> bool:
    """Whether to display `frontier`. One model's single samples would only repeat its budget curve."""
    policies = frontier["policies"]
    has_limit = frontier["choice"] is not None or frontier["reason"] is not None
    return has_limit or any(point["vote"] or point["model"] != policies[0]["model"] for point in policies)


def _name_policy(policy: Policy) -> str:
    vote = f"{VOTES[policy['vote']].label} of {policy['samples']}" if policy["vote"] else "one sample"
    return ", ".join(filter(None, [policy["model"], policy["condition"], vote]))


def _format_accuracy(score: PolicyScore) -> str:
    interval = score["accuracy_interval"]
    return f"{score['accuracy']:.1%}" + (f" ({interval[0]:.1%} to {interval[1]:.1%})" if interval else "")


def describe_frontier(frontier: Frontier) -> str:
    text = (
        f"Of {len(frontier['policies']):,} policies on {frontier['questions']:,} questions, each below is more "
        "accurate than all cheaper ones. These are estimates, which the selection biases upward."
    )
    if excluded := frontier["excluded"]:
        names = "; ".join(excluded[:3]) + (f"; and {len(excluded) - 3} more" if len(excluded) > 3 else "")
        text += f" Left out, for lack of token counts or of these questions: {names}."
    return text


def tabulate_frontier(frontier: Frontier) -> list[list[str]]:
    """Return efficient policies as rows of text, header first: the cheapest at each of `_MAX_ROWS` accuracies."""
    points = [point for point in frontier["policies"] if point["efficient"]]
    if len(points) > _MAX_ROWS:
        accuracies = np.array([point["accuracy"] for point in points])
        # The steps shrink towards the highest accuracy, near which most deployments are.
        targets = accuracies[-1] - np.ptp(accuracies) * np.linspace(0.8, 0, _MAX_ROWS) ** 2
        points = [points[index] for index in np.unique(np.searchsorted(accuracies, targets))]
    return [
        ["Policy", "Accuracy", "Tokens", "Latency (tokens)"],
        *(
            [
                _name_policy(point),
                _format_accuracy(point),
                f"{point['tokens']:,.0f}",
                f"{point['latency']:,.0f}",
            ]
            for point in points
        ),
    ]


def describe_choice(frontier: Frontier) -> str:
    choice = frontier["choice"]
    if frontier["reason"]:
        return f"No policy is chosen, because {frontier['reason']}."
    if choice is None:
        return "For one policy, with a held-out score and its code, pass --max-cost or --max-latency."
    limits = {"tokens": frontier["max_cost"], "sequential tokens": frontier["max_latency"]}
    scope = " and ".join(f"{limit:,.12g} {unit}" for unit, limit in limits.items() if limit)
    return (
        f"Best within {scope} a question: {_name_policy(choice)}, with {choice['tokens']:,.0f} tokens, "
        f"{choice['latency']:,.0f} of them in sequence. It was chosen on {choice['selection_questions']:,} questions, "
        f"and scores {_format_accuracy(choice)} on the other {choice['test_questions']:,}."
    )
