"""The sampling plan: each sample's prompt, requested length and seed, independent of all other samples."""

import json
import re
from dataclasses import astuple, dataclass, field, replace
from hashlib import blake2b
from numbers import Integral
from pathlib import Path
from typing import Any

from cotlen.data.readers.fields import format_field_list, normalize_name
from cotlen.errors import CotlenError, require
from cotlen.sampling.engines.protocol import NATIVE_BUDGET_FIELDS, TEMPLATE_FIELD, Decoding, Request
from cotlen.sampling.questions import Question, get_dataset_name, normalize_text, read_file_rows
from cotlen.utils.serialization import neutral, serialize

DEFAULT_SYSTEM_PROMPT = (
    "Work through the problem in {steps} steps. End with the final answer inside \\boxed{}."
)
STEPLESS_INSTRUCTION = "Work through the problem step by step. End with the final answer inside \\boxed{}."
FORCED_STEPS_SYSTEM_PROMPT = (
    "Work through the problem in numbered steps. Write each step on one line, with its calculation. "
    "End with the final answer inside \\boxed{}."
)
NATIVE_ANSWER_TOKENS = 1024  # the room for the final text after the largest native budget
MAX_RESPONSES = 2_000_000
# The request fields that cotlen sets or relies on, with the aliases that servers have for them.
_RESERVED_FIELDS = frozenset(
    {
        *(
            "model",
            "messages",
            "prompt",
            "seed",
            "temperature",
            "top_p",
            "generation_config",
            "reasoning_effort",
        ),
        *("max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens", "n_predict"),
        *("n", "n_cmpl", "best_of", "stream", "logprobs", "continue_final_message", "add_generation_prompt"),
    }
)


@dataclass(frozen=True)
class Example:
    """A few-shot example, prepended as a chat turn to the samples whose requested length is `steps`."""

    steps: int
    question: str
    response: str


def read_examples(path: Path) -> tuple[Example, ...]:
    examples = []
    for location, record in read_file_rows(path):
        row = (
            {normalize_name(name): value for name, value in record.items()}
            if isinstance(record, dict)
            else {}
        )
        steps, question, response = (
            "" if row.get(name) is None else normalize_text(row[name])
            for name in ("steps", "question", "response")
        )
        require(
            re.fullmatch(r"\d{1,4}(\.0+)?", steps) and question and response,
            f"{location}: an example needs an integer `steps`, a `question` and a `response`. "
            f"{format_field_list(row)}",
        )
        examples.append(Example(int(float(steps)), question, response))
    require(examples, f"{path} holds no examples")
    return tuple(examples)


@dataclass(frozen=True)
class Sampling:
    """The settings of one file of responses. Only `questions` and `samples` may change between its runs.

    Args:
        model: A Hugging Face name, a local directory, or the name of a model on a server.
        dataset: `math500`, `aime24`, `aime25`, `gsm8k`, `mmlu-stem`, `winogrande`, `gpqa`, `triangle-N`, `sum-N`,
            or a file of questions.
        file: A local copy of the named benchmark, read instead of downloading it.
        questions: The size of a seeded subset. By default all questions, or 100 generated ones.
        samples: The number of responses per question.
        steps: The lengths to request. Each sample draws one uniformly.
        system: The system prompt, in which `{steps}` is replaced by the requested length. Empty for none.
        prompt: The user message, which must contain `{question}` and may contain `{steps}`.
        examples: Few-shot examples, as `Example(steps, question, response)`. Their lengths must equal `steps`.
        decoding: The temperature, top-p and token limit.
        seed: The seed of the question subset, the requested lengths and the decoding.
        budgets: Thinking budgets in tokens. Each trace gives one row per budget, with a forced answer if it is
            still thinking there, and one unlimited row. `decoding.max_tokens` rises to the largest budget.
        answer_cue: The text that precedes a forced answer, which ends where it closes the cue's open brace.
        answer_tokens: The token limit of a forced answer.
        waits: How many times the end of the thinking is replaced by "Wait".
        reasoning_efforts: Effort levels, such as `("low", "high")`. Each gets `samples` responses per question.
        request_fields: Further JSON fields for each request, such as `{"top_k": 20}`.
        native_budgets: Whether the server applies `budgets` itself, as vLLM and llama.cpp can. Each budget is then
            a request of its own, with no answer cue.
        end_of_thinking: The text that ends the model's thinking, if its chat template does not show it.
        forced_steps: Step counts. Each gets `samples` responses per question, of exactly that many steps.
        step_tokens: The token limit of a forced step.
    """

    model: str
    dataset: str
    file: str | None = None
    questions: int | None = None
    samples: int = 30
    steps: tuple[int, ...] = tuple(range(3, 16))
    system: str = DEFAULT_SYSTEM_PROMPT
    prompt: str = "{question}"
    examples: tuple[Example, ...] = ()
    decoding: Decoding = field(default_factory=Decoding)
    seed: int = 0
    budgets: tuple[int, ...] = neutral(())
    answer_cue: str = neutral("The final answer is \\boxed{")
    answer_tokens: int = neutral(32)
    waits: int = neutral(0)
    reasoning_efforts: tuple[str, ...] = neutral(())
    request_fields: dict[str, Any] | None = neutral(None)
    native_budgets: bool = neutral(False)
    end_of_thinking: str | None = neutral(None)
    forced_steps: tuple[int, ...] = neutral(())
    step_tokens: int = neutral(128)

    def __post_init__(self) -> None:
        self._normalize_assignments()
        self._validate_forcing()
        self._normalize_request_fields()
        require(self.samples >= 1, f"samples must be 1 or more, got {self.samples}")
        require(
            self.questions is None or self.questions >= 1,
            f"questions must be 1 or more, got {self.questions}",
        )
        require(self.seed >= 0, f"seed must be 0 or more, got {self.seed}")
        require("{question}" in self.prompt, f"prompt must contain {{question}}, got {self.prompt!r}")
        require(self.steps and min(self.steps) >= 1, f"steps must be lengths of 1 or more, got {self.steps}")
        example_lengths = {example.steps for example in self.examples}
        require(
            not example_lengths or example_lengths == set(self.forced_steps or self.steps),
            f"the examples have {sorted(example_lengths)} steps, so request just those lengths with --steps",
        )
        require(
            self.samples == 1 or self.decoding.temperature,
            f"with temperature=0 the {self.samples} samples are all alike; set a temperature above 0",
        )

    def _normalize_assignments(self) -> None:
        """Validate the budgets, step counts, waits and efforts, and give them a canonical form for `identity`."""
        for name in ("budgets", "forced_steps"):
            counts = getattr(self, name)
            require(
                all(isinstance(count, Integral) and int(count) >= 1 for count in counts),
                f"{name} must be integers of 1 or more, got {counts}",
            )
            object.__setattr__(self, name, tuple(sorted(set(map(int, counts)))))
        answer_room = NATIVE_ANSWER_TOKENS if self.native_budgets else 0
        max_tokens = max((self.decoding.max_tokens, *(budget + answer_room for budget in self.budgets)))
        object.__setattr__(self, "decoding", replace(self.decoding, max_tokens=max_tokens))
        require(self.answer_tokens >= 1, f"answer_tokens must be 1 or more, got {self.answer_tokens}")
        require(self.answer_cue.strip(), "answer_cue must not be empty")
        require(self.waits >= 0, f"waits must be 0 or more, got {self.waits}")
        efforts = tuple(dict.fromkeys(effort.strip().lower() for effort in self.reasoning_efforts))
        require(
            not isinstance(self.reasoning_efforts, str)
            and all(re.fullmatch(r"[\w-]+", effort) for effort in efforts),
            f"reasoning_efforts must be a sequence of level names, got {self.reasoning_efforts!r}",
        )
        object.__setattr__(self, "reasoning_efforts", efforts)

    def _validate_forcing(self) -> None:
        require(self.step_tokens >= 1, f"step_tokens must be 1 or more, got {self.step_tokens}")
        require(
            not (self.forced_steps and (self.budgets or self.waits)),
            "forced_steps cannot be combined with budgets or waits",
        )
        require(
            not self.native_budgets or (self.budgets and not self.waits),
            "native_budgets needs budgets, and cannot be combined with waits",
        )
        require(
            self.end_of_thinking is None or (self.end_of_thinking.strip() and self.continues_prefixes),
            "end_of_thinking must not be blank, and applies only to forced steps, waits and budgets that are not "
            f"native; got {self.end_of_thinking!r}",
        )

    def _normalize_request_fields(self) -> None:
        """Validate `request_fields`, and convert them to the JSON values that a stored row gives back."""
        try:
            fields = json.loads(json.dumps(dict(self.request_fields or {}), allow_nan=False))
        except (TypeError, ValueError) as error:
            raise CotlenError(f"request_fields must map names to JSON values ({error})") from None
        template_arguments = fields.get(TEMPLATE_FIELD, {})
        require(
            isinstance(template_arguments, dict),
            f"{TEMPLATE_FIELD} must be a JSON object, got {template_arguments!r}",
        )
        reserved = [name for name in (*fields, *template_arguments) if name.lower() in _RESERVED_FIELDS]
        if self.reasoning_efforts and "reasoning" in fields:  # OpenRouter's spelling of the effort
            reserved.append("reasoning")
        if self.budgets:
            reserved += [name for name in NATIVE_BUDGET_FIELDS if name in fields]
        require(
            not reserved, f"request_fields cannot override {', '.join(reserved)}, which cotlen sets itself"
        )
        object.__setattr__(self, "request_fields", fields or None)

    @property
    def continues_prefixes(self) -> bool:
        return bool(self.budgets or self.waits or self.forced_steps) and not self.native_budgets

    @property
    def row_budgets(self) -> tuple[int | None, ...]:
        """The budget of each row of one trace. None is unlimited."""
        return (*self.budgets, None)

    @property
    def system_template(self) -> str:
        """`system`, whose default requests no step count where something else assigns the length."""
        if not self._has_default_instruction:
            return self.system
        if self.forced_steps:
            return FORCED_STEPS_SYSTEM_PROMPT
        if self.budgets or self.waits:
            return ""
        return STEPLESS_INSTRUCTION if self.reasoning_efforts else self.system

    @property
    def prompt_template(self) -> str:
        """`prompt`, with the default instruction if the thinking is forced.

        A system prompt replaces a reasoning model's own, and SmolLM3 then leaves its thinking empty.
        """
        has_instruction = self._has_default_instruction and (self.budgets or self.waits)
        return f"{self.prompt}\n\n{STEPLESS_INSTRUCTION}" if has_instruction else self.prompt

    @property
    def _has_default_instruction(self) -> bool:
        return self.system == DEFAULT_SYSTEM_PROMPT and not self.examples

    @property
    def requests_length(self) -> bool:
        return bool(self.examples or self.forced_steps) or "{steps}" in self.system_template + self.prompt

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that must be equal for all rows of a file. Unused features add none."""
        uses_cue = bool(self.budgets or self.forced_steps) and not self.native_budgets
        optional = {
            "budgets": ",".join(map(str, self.budgets)),
            "answer_cue": uses_cue and self.answer_cue,
            "answer_tokens": uses_cue and self.answer_tokens,
            "waits": self.waits,
            "reasoning_efforts": ",".join(sorted(self.reasoning_efforts)),
            "request_fields": self.request_fields,
            "native_budgets": self.native_budgets,
            "end_of_thinking": self.end_of_thinking,
            "forced_steps": ",".join(map(str, self.forced_steps)),
            "step_tokens": self.forced_steps and self.step_tokens,
        }
        return {
            "model": self.model,
            "dataset": get_dataset_name(self.dataset),
            "steps": ",".join(map(str, self.steps)),
            "system": self.system_template,
            "prompt": self.prompt_template,
            "examples": blake2b(
                repr([astuple(example) for example in self.examples]).encode(), digest_size=4
            ).hexdigest(),
            **serialize(self.decoding),
            "seed": self.seed,
            **{name: value for name, value in optional.items() if value},
        }


@dataclass(frozen=True)
class PlannedRequest:
    question: Question
    sample: int
    requested_length: int | None
    request: Request


def plan_requests(sampling: Sampling, questions: list[Question]) -> list[PlannedRequest]:
    efforts = sampling.reasoning_efforts or (None,)
    step_counts = sampling.forced_steps or (None,)
    row_count = sampling.samples * len(efforts) * len(step_counts) * len(sampling.row_budgets)
    require(
        len(questions) * row_count <= MAX_RESPONSES,
        f"questions x samples must be at most {MAX_RESPONSES:,}, got {len(questions):,} x {row_count:,}",
    )
    return [
        _plan_request(sampling, question, i, effort, forced_steps)
        for question in questions
        for i in range(sampling.samples)
        for effort in efforts
        for forced_steps in step_counts
    ]


def _plan_request(
    sampling: Sampling, question: Question, sample: int, effort: str | None, forced_steps: int | None
) -> PlannedRequest:
    key = f"{sampling.seed}/{question.id}/{sample}" + (f"/{forced_steps}" if forced_steps else "")
    digest = blake2b(key.encode(), digest_size=12).digest()
    steps = forced_steps or sampling.steps[int.from_bytes(digest[4:]) % len(sampling.steps)]

    def build_message(role: str, template: str, text: str) -> dict[str, str]:
        values = {"{steps}": str(steps), "{question}": text}
        return {
            "role": role,
            "content": re.sub(r"\{steps\}|\{question\}", lambda match: values[match[0]], template),
        }

    system = sampling.system_template
    messages = [build_message("system", system, question.text)] if system else []
    for example in sampling.examples:
        if example.steps == steps:
            messages.append(build_message("user", sampling.prompt, example.question))
            messages.append({"role": "assistant", "content": example.response})
    messages.append(build_message("user", sampling.prompt_template, question.text))
    seed = int.from_bytes(digest[:4]) >> 1  # every server accepts a 31-bit seed
    return PlannedRequest(
        question,
        sample,
        steps if sampling.requests_length else None,
        Request(messages, seed, effort, forced_steps),
    )
