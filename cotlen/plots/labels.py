"""The names and display rules that figures share with text. This module does not import matplotlib."""

from cotlen.stats.schema import ShapeTests

BASIS_NAMES = {
    "observed": "observed length",
    "requested_length": "requested length",
    "budget": "budget",
    "reasoning_effort": "reasoning effort",
}


def escape_control_characters(text: str) -> str:
    """Return `text` with each unprintable character replaced by its escape sequence."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten_label(text: str, max_length: int = 28) -> str:
    """Return printable `text` without its middle if it exceeds `max_length`. Checkpoints differ at the end."""
    text = escape_control_characters(text)
    head_length = max_length // 3
    return text if len(text) <= max_length else f"{text[:head_length]}…{text[head_length + 1 - max_length :]}"


def shows_peak(result: ShapeTests, causal: bool) -> bool:
    """Return whether to display `best_length`. An observed one is shown only as the peak of an inverted U."""
    return result["shape"] in (("inverted_u", "rising", "falling") if causal else ("inverted_u",))
