"""A model's tokenizer and chat template, applied on our side for every engine that continues token ids."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cotlen.errors import CotlenError, require
from cotlen.sampling.engines.protocol import TEMPLATE_FIELD, Request, RequestFields

_JUNCTION_TOKENS = 8  # appended text merges with no earlier token than these


def load_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    """Call `auto_class.from_pretrained` quietly, and run no remote code."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise CotlenError(describe_load_error(name, error)) from None


def describe_load_error(model: str, error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    return f"cannot load the model {model!r}; give a Hugging Face name or a directory ({cause})"


def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    tokenizer = load_pretrained(AutoTokenizer, name)
    require(tokenizer.chat_template, f"{name!r} has no chat template, so it is not an instruction model")
    return tokenizer


class ChatTokenizer:
    def __init__(self, tokenizer: Any, fields: RequestFields | None = None) -> None:
        self.tokenizer = tokenizer
        self.template_arguments = (fields or {}).get(TEMPLATE_FIELD, {})

    def render_messages(
        self, messages: Sequence[dict[str, Any]], effort: str | None, *, is_prompt: bool, **arguments: Any
    ) -> str:
        """Return `messages` under the chat template, followed by the start of a response if `is_prompt`."""
        arguments = self.template_arguments | ({"reasoning_effort": effort} if effort else {}) | arguments
        try:
            return self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=is_prompt, tokenize=False, **arguments
            )
        except Exception as error:  # a template can raise any exception type
            cause = " ".join(str(error).split())
            raise CotlenError(f"the model cannot take this prompt ({cause}); try --system ''") from None

    def encode_prompt(self, request: Request) -> tuple[int, ...]:
        text = self.render_messages(request.messages, request.reasoning_effort, is_prompt=True)
        return tuple(self.encode_text(text))

    def encode_text(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def decode_tokens(self, tokens: Sequence[int]) -> str:
        """Special tokens are kept, since some models' thinking markers are among them."""
        return self.tokenizer.decode(
            list(tokens), skip_special_tokens=False, clean_up_tokenization_spaces=False
        )

    def append_text(self, tokens: Sequence[int], text: str, removed_count: int = 0) -> list[int]:
        """Return `tokens` without their last `removed_count` characters, followed by `text`.

        The junction is tokenized as the model saw such text in training. Earlier tokens stay as they were
        sampled, so their cache remains valid.
        """
        start = max(0, len(tokens) - removed_count - _JUNCTION_TOKENS)
        tail = self.decode_tokens(tokens[start:])
        target = tail[: len(tail) - removed_count] + text
        target_tokens = self.encode_text(target)
        for end in range(len(tokens), start, -1):
            kept_text = self.decode_tokens(tokens[start:end])
            kept_tokens = self.encode_text(kept_text)
            if target.startswith(kept_text) and target_tokens[: len(kept_tokens)] == kept_tokens:
                return [*tokens[:end], *target_tokens[len(kept_tokens) :]]
        return [*tokens[:start], *target_tokens]

    def require_distinct_efforts(self, efforts: Sequence[str]) -> None:
        """Require that the chat template reads `reasoning_effort`, and gives each level its own prompt."""
        request = Request([{"role": "user", "content": "Hello"}], 0)
        prompts = {self.encode_prompt(replace(request, reasoning_effort=effort)) for effort in efforts}
        require(
            len(prompts) == len(efforts)
            and (len(efforts) != 1 or "reasoning_effort" in self.tokenizer.get_chat_template()),
            f"the model's chat template ignores reasoning_effort, or gives two of {', '.join(efforts)} the same "
            "prompt; use --budgets instead",
        )
