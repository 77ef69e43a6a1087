"""Selection and construction of an engine. Each engine's library is imported only when it is selected."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal, Protocol, get_args

from cotlen.errors import CotlenError, require
from cotlen.sampling.engines.chat_tokenizer import load_tokenizer
from cotlen.sampling.engines.protocol import TEMPLATE_FIELD, Outcomes, Precision, Request, TokenCallback
from cotlen.sampling.forcing.generator import TokenGenerator
from cotlen.sampling.plan import Sampling

EngineName = Literal["transformers", "vllm", "server"]
# An idle OpenMP thread sleeps after about 0.1 ms. By default it spins for many times as long, and on a busy machine
# it then takes the core from the thread that it is waiting for.
SPIN_LIMITS = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0"}


class ResponseGenerator(Protocol):
    unapplied_settings: frozenset[str]  # fields of `Decoding` that the engine rejects or ignores

    def generate_responses(self, requests: Sequence[Request], on_tokens: TokenCallback) -> Outcomes:
        """Yield each request's index and outcome as it finishes. Raise `CotlenError` if none can be served."""


@dataclass(frozen=True)
class Machinery:
    """The inference engine and its resources.

    Args:
        engine: `"transformers"`, `"vllm"` or `"server"`. By default the server if one is given,
            else vLLM if it is installed and no `precision` is set, else transformers.
        server: The base URL of an OpenAI-compatible server.
        batch: The number of concurrent requests. By default 16 for a server, 1,024 for vLLM,
            and what fits in memory for transformers.
        tensor_parallel: The number of GPUs over which vLLM shards the model.
        precision: For transformers: `"float32"`, `"bfloat16"`, or `"int8"`, which is the fastest on a CPU.
            By default bfloat16 where it is native, and otherwise float32.
        tokenizer: For forcing on a server: the Hugging Face name or directory with its model's tokenizer and chat
            template. By default the model's name.
    """

    engine: EngineName | None = None
    server: str | None = None
    batch: int | None = None
    tensor_parallel: int = 1
    precision: Precision | None = None
    tokenizer: str | None = None

    def __post_init__(self) -> None:
        engine_names = (None, "transformers", "vllm", "server")
        require(
            self.engine in engine_names, f"engine must be transformers, vllm or server, got {self.engine!r}"
        )
        require(
            bool(self.server) == (self.kind == "server"),
            f"--server and the server engine require each other, got engine={self.kind!r}",
        )
        require(self.batch is None or self.batch >= 1, f"batch must be 1 or more, got {self.batch}")
        require(
            self.tensor_parallel == 1 or (self.tensor_parallel > 1 and self.kind == "vllm"),
            f"tensor_parallel must be 1, or more with the vllm engine, got {self.tensor_parallel}",
        )
        require(
            self.precision is None or (self.precision in get_args(Precision) and self.kind == "transformers"),
            f"precision must be float32, bfloat16 or int8, with the transformers engine; got {self.precision!r} "
            f"with {self.kind}",
        )
        require(self.server or not self.tokenizer, "tokenizer applies only to a server")

    @property
    def kind(self) -> EngineName:
        if self.engine or self.server:
            return self.engine or "server"
        return "vllm" if not self.precision and find_spec("vllm") else "transformers"

    @property
    def identity(self) -> dict[str, str]:
        """The settings that must be equal for all rows of a file."""
        return {"engine": self.kind} | ({"precision": self.precision} if self.precision else {})


def limit_thread_spinning() -> None:
    """OpenMP reads these variables once, so this has no effect after torch is imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.update(SPIN_LIMITS | dict(os.environ))


def create_generator(machinery: Machinery, sampling: Sampling) -> ResponseGenerator:
    """Load the model of `sampling`, or connect to its server and probe it."""
    fields = sampling.request_fields or {}
    if machinery.server:
        return _connect_to_server(machinery.server, machinery, sampling)
    require(not sampling.native_budgets, "--native-budgets needs --server")
    if machinery.kind == "vllm":
        from cotlen.sampling.engines.vllm_engine import VllmEngine

        engine = VllmEngine(sampling.model, machinery.tensor_parallel, machinery.batch or 1024, fields)
        return TokenGenerator(engine, sampling)
    unsupported = sorted(fields.keys() - {TEMPLATE_FIELD})
    require(
        not unsupported,
        f"the transformers engine takes only the request field {TEMPLATE_FIELD}, got {', '.join(unsupported)}",
    )
    from cotlen.sampling.engines.local import LocalEngine

    return TokenGenerator(LocalEngine.load(sampling.model, machinery.batch, machinery.precision), sampling)


def _connect_to_server(url: str, machinery: Machinery, sampling: Sampling) -> ResponseGenerator:
    from cotlen.sampling.engines.chat_server import ChatGenerator
    from cotlen.sampling.engines.client import ServerClient
    from cotlen.sampling.engines.token_server import TokenServerEngine

    client = ServerClient(sampling.model, url, sampling.request_fields or {})
    concurrency = machinery.batch or 16
    if not sampling.continues_prefixes:
        return ChatGenerator(
            client, concurrency, sampling.decoding, sampling.reasoning_efforts, sampling.budgets
        )
    try:
        tokenizer = load_tokenizer(machinery.tokenizer or sampling.model)
    except CotlenError as error:
        raise CotlenError(f"forcing needs the model's chat template, so pass --tokenizer: {error}") from None
    return TokenGenerator(TokenServerEngine(client, tokenizer, concurrency), sampling)
