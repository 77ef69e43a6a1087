"""Measure the length of a response in steps, words, characters or tokens."""

import string
from collections.abc import Callable
from pathlib import Path

from cotlen.errors import CotlenError

_WORD_BYTES = (string.ascii_letters + " ").encode()
_SPECIAL_TOKEN_ALLOWANCE = 16


def count_steps(text: str) -> int:
    r"""Count the non-blank lines of a response, the paper's measure of length (Appendix D.2).

    Args:
        text: The response. Only ``\n``, ``\r\n`` or ``\r`` ends a line.
    """
    return len([*filter(str.lstrip, text.replace("\r", "\n").split("\n"))])


def count_words(text: str) -> int:
    """Return the number of whitespace-separated words in `text`."""
    return len(text.split())


def count_characters(text: str) -> int:
    r"""Count the characters of the stripped `text`, with \r\n as one."""
    text = text.strip()
    return len(text) - text.count("\r\n") if "\r" in text else len(text)


def estimate_max_tokens(text: str) -> float:
    """An upper estimate of the token count: 1/2 per ASCII letter or space, and 1 per other UTF-8 byte."""
    data = text.encode(errors="replace")
    return (len(data) + len(data.translate(None, _WORD_BYTES))) / 2


def exceeds_text(token_count: float | None, text: str) -> bool:
    """Whether `token_count` is more than any common tokenizer gives for `text`."""
    if token_count is None or token_count <= _SPECIAL_TOKEN_ALLOWANCE + len(text) / 2:
        return False
    return token_count > _SPECIAL_TOKEN_ALLOWANCE + estimate_max_tokens(text)


def load_token_counter(path: str | Path) -> Callable[[str], int]:
    """Return a function that counts tokens with the Hugging Face `tokenizer.json` at `path`."""
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise CotlenError(f"{path} is not a readable tokenizer.json: {error}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


COUNTERS: dict[str, Callable[[str], int]] = {
    "steps": count_steps,
    "words": count_words,
    "characters": count_characters,
}
