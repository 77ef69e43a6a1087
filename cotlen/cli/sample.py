"""`cotlen sample`: responses from an LLM."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from cotlen.cli.options import format_integers, get_lazy_default, parse_integers
from cotlen.errors import CotlenError, require

_get_sampling_default = partial(get_lazy_default, "cotlen.sampling:Sampling")
_get_decoding_default = partial(get_lazy_default, "cotlen.sampling:Decoding")


def sample(
    model: Annotated[
        str, Option(help="A Hugging Face model id or a directory; for a server, its model name.")
    ],
    dataset: Annotated[
        str,
        Option(
            help="math500, aime24, aime25, gsm8k, mmlu-stem, winogrande, gpqa, triangle-N, sum-N, "
            "or a file of your questions."
        ),
    ],
    out: Annotated[
        Path | None,
        Option(
            help="A .jsonl file to append to. Default: MODEL-DATASET.jsonl, which for GPQA is in the store."
        ),
    ] = None,
    file: Annotated[str | None, Option(help="A local copy of a named dataset, instead of the Hub's.")] = None,
    questions: Annotated[
        int | None, Option(help="The size of a seeded subset. Default: all, or 100 generated questions.")
    ] = None,
    samples: Annotated[int, Option(help="Responses per question.")] = _get_sampling_default("samples"),
    steps: Annotated[
        str, Option(help="The step counts to request at random, such as 3..15 or 2,4,8.")
    ] = _get_sampling_default("steps", format_integers),
    system: Annotated[
        str,
        Option(help="The system prompt template. {steps} is the requested step count; '' omits the prompt."),
    ] = _get_sampling_default("system"),
    prompt: Annotated[
        str, Option(help="The user prompt template, with {question} and optionally {steps}.")
    ] = _get_sampling_default("prompt"),
    examples: Annotated[
        Path | None, Option(help="Few-shot examples: a file with steps, question and response.")
    ] = None,
    temperature: Annotated[float, Option(help="The sampling temperature.")] = _get_decoding_default(
        "temperature"
    ),
    top_p: Annotated[float, Option(help="The nucleus sampling threshold.")] = _get_decoding_default("top_p"),
    max_tokens: Annotated[
        int, Option(help="The token limit of a response. It rises to the largest budget.")
    ] = _get_decoding_default("max_tokens"),
    budgets: Annotated[
        str | None,
        Option(help="Thinking budgets in tokens at which to force an answer, such as 512,2048,8192."),
    ] = None,
    answer_cue: Annotated[
        str, Option(help="The text that precedes a forced answer.")
    ] = _get_sampling_default("answer_cue"),
    answer_tokens: Annotated[int, Option(help="The token limit of a forced answer.")] = _get_sampling_default(
        "answer_tokens"
    ),
    waits: Annotated[
        int, Option(help='How many times to replace the end of the thinking by "Wait".')
    ] = _get_sampling_default("waits"),
    reasoning_effort: Annotated[
        str | None, Option(help="Effort levels to sample, such as low,medium,high.")
    ] = None,
    request_field: Annotated[
        list[str] | None,
        Option(
            help="A further field of each request, as NAME=VALUE with a JSON value or a word. Repeatable."
        ),
    ] = None,
    native_budgets: Annotated[
        bool,
        Option("--native-budgets", help="Let the server apply --budgets itself, as vLLM and llama.cpp can."),
    ] = False,
    end_of_thinking: Annotated[
        str | None, Option(help="The text that ends the thinking, if the chat template does not show it.")
    ] = None,
    forced_steps: Annotated[
        str | None, Option(help="Step counts to force on every question, such as 1,2,4,8.")
    ] = None,
    step_tokens: Annotated[int, Option(help="The token limit of a forced step.")] = _get_sampling_default(
        "step_tokens"
    ),
    seed: Annotated[int, Option(help="The random seed.")] = _get_sampling_default("seed"),
    engine: Annotated[
        Literal["transformers", "vllm", "server"] | None,
        Option(help="Default: server if --server is set, else vllm if installed, else transformers."),
    ] = None,
    server: Annotated[
        str | None, Option(help="An OpenAI-compatible base URL. Its API key is read from COTLEN_API_KEY.")
    ] = None,
    batch: Annotated[int | None, Option(help="The number of concurrent requests.")] = None,
    tensor_parallel: Annotated[
        int, Option(help="The number of GPUs for tensor parallelism in vLLM.")
    ] = get_lazy_default("cotlen.sampling:Machinery", "tensor_parallel"),
    precision: Annotated[
        Literal["float32", "bfloat16", "int8"] | None,
        Option(
            help="For transformers. int8 is the fastest on a CPU. Default: bfloat16 if native, else float32."
        ),
    ] = None,
    tokenizer: Annotated[
        str | None, Option(help="For forcing on a server: its model's Hugging Face id or directory.")
    ] = None,
) -> None:
    """Sample a model by the paper's protocol, for `cotlen analyze`. A rerun adds only the missing responses."""
    from cotlen import sampling
    from cotlen.sampling.meter import TokenMeter
    from cotlen.sampling.output import prepare_default_output
    from cotlen.sampling.plan import read_examples
    from cotlen.utils.progress import show_progress

    settings = sampling.Sampling(
        model,
        dataset,
        file,
        questions,
        samples,
        parse_integers(steps, "--steps"),
        system=system,
        prompt=prompt,
        examples=read_examples(examples) if examples else (),
        decoding=sampling.Decoding(temperature, top_p, max_tokens),
        seed=seed,
        budgets=() if budgets is None else _parse_budgets(budgets),
        answer_cue=answer_cue,
        answer_tokens=answer_tokens,
        waits=waits,
        reasoning_efforts=() if reasoning_effort is None else tuple(reasoning_effort.split(",")),
        request_fields=_parse_request_fields(request_field or []),
        native_budgets=native_budgets,
        end_of_thinking=end_of_thinking,
        forced_steps=() if forced_steps is None else parse_integers(forced_steps, "--forced-steps"),
        step_tokens=step_tokens,
    )
    out = out or prepare_default_output(model, dataset)
    machinery = sampling.Machinery(engine, server, batch, tensor_parallel, precision, tokenizer)
    meter = TokenMeter()
    with show_progress(meter) as on_progress:
        added_count = sampling.sample(settings, out, machinery, on_progress, meter.add_tokens)
    speed = f" ({meter})" if meter.token_count else ""
    typer.echo(f"Added {added_count:,} responses{speed}. `cotlen analyze` reads this file:", err=True)
    typer.echo(out)


def _parse_budgets(text: str) -> tuple[int, ...]:
    items = [item.strip() for item in text.split(",")]
    require(
        all(re.fullmatch(r"[1-9][0-9]{0,6}", item) for item in items),
        f"--budgets takes token counts of 1 or more, such as 512,2048,8192; got {text!r}",
    )
    return tuple(map(int, items))


def _parse_request_fields(assignments: list[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for assignment in assignments:
        name, separator, value = (part.strip() for part in assignment.partition("="))
        require(
            name and separator and name not in fields,
            f"--request-field takes NAME=VALUE, once for each name; got {assignment!r}",
        )
        try:
            fields[name] = json.loads(value)
        except ValueError as error:
            if value.startswith(("{", "[")) or value in ("True", "False", "None"):
                raise CotlenError(f"--request-field {name} is not valid JSON ({error})") from None
            fields[name] = value
    return fields
