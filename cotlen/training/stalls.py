"""Whether a finished run stalled: it ended on a loss plateau, without learning most of its task."""

import math

from cotlen.training.settings import Run

STALL_LOSS_FRACTION = 0.25  # of the sub-answer loss of uniform guessing
STALL_MESSAGE_PREFIX = "The run stalled"


class StallWarning(UserWarning):
    """A run's results come from a model that stalled. The message starts with `STALL_MESSAGE_PREFIX`."""


def get_stall_threshold(run: Run) -> float:
    """Return the final sub-answer loss above which `run` counts as stalled.

    A model that is trained on injected errors must give them their probability, which adds to the loss.
    """
    lessons = run.lessons
    correct_fraction = 1 - lessons.error_rate if lessons.train_on_errors and not lessons.repeat_only else 1.0
    return STALL_LOSS_FRACTION * math.log(run.task.values) - correct_fraction * math.log(correct_fraction)


def has_stalled(run: Run, subanswer_loss: float) -> bool:
    """Return whether `run` stalled, given the mean `subanswer_loss` of its last block of steps."""
    return subanswer_loss > get_stall_threshold(run)
