"""Withhold each conclusion that would change if one of the reader's suspicions were true."""

from collections.abc import Mapping

from cotlen.analysis.schema import GroupResult, ModelResult
from cotlen.analysis.shape import build_unknown_shape
from cotlen.stats.schema import ShapeTests
from cotlen.vote.frontier_schema import Frontier, Policy


def _has_other_shape(result: ShapeTests | GroupResult, other: ShapeTests | GroupResult | None) -> bool:
    other_shape = other["shape"] if other else "unknown"
    if result["shape"] == "none" and other_shape == "unknown":
        return False  # the other reading has too little data, and "none" claims no effect
    return result["shape"] not in ("unknown", other_shape)


def _has_other_budget(result: ModelResult | GroupResult, other: ModelResult | GroupResult | None) -> bool:
    budget, other_budget = result["budget"], other and other["budget"]
    return bool(
        budget and budget["recommended_label"] != (other_budget and other_budget["recommended_label"])
    )


def withhold_conclusions(model: ModelResult, other: ModelResult, message: str) -> None:
    """Replace with `message` each shape, budget and vote of `model` that differs in `other`, its second reading."""
    pairs: list[tuple[ShapeTests | None, ShapeTests | None]] = [
        (model, other),
        (model["observed"], other["observed"]),
        (model["assigned"], other["assigned"]),
        (model["requested"], other["requested"]),
    ]
    for result, other_result in pairs:
        if result and _has_other_shape(result, other_result):
            result.update({**build_unknown_shape(message)})
    if _has_other_budget(model, other):
        model.update({"budget": None, "budget_reason": message})
    if model["votes"]["recommended"] not in (None, "majority", other["votes"]["recommended"]):
        model["votes"].update({"recommended": "majority", "reason": message, "cheaper": None})
    other_groups = {group["value"]: group for group in other["by"]["groups"]} if other["by"] else {}
    for group in model["by"]["groups"] if model["by"] else ():
        if _has_other_shape(group, other_groups.get(group["value"])):
            group.update({"shape": "unknown", "reason": message})
        if _has_other_budget(group, other_groups.get(group["value"])):
            group["budget"] = None


def _get_chosen_policy(frontier: Frontier | None) -> list[object]:
    choice: Mapping[str, object] = (frontier and frontier["choice"]) or {}
    return [choice.get(key) for key in Policy.__annotations__]


def withhold_choice(frontier: Frontier, other: Frontier | None, message: str) -> None:
    """Replace the choice of `frontier` with `message` if `other`, its second reading, has another."""
    if _get_chosen_policy(frontier) != _get_chosen_policy(other):
        frontier.update({"choice": None, "reason": message})
        for point in frontier["policies"]:
            point["chosen"] = False
