"""Short probe requests that find which parameters a server accepts, and whether it applies the temperature."""

import logging
import re
from itertools import count
from typing import Any

from cotlen.errors import require
from cotlen.sampling.engines.client import RejectedRequestError, ServerClient
from cotlen.sampling.engines.protocol import Completion, Decoding, Request

_PROBE_MESSAGES = [{"role": "user", "content": "Make up one surprising sentence about anything."}]
_PROBE_COUNT = 6
_PROBE_TOKENS = 24
_REASONING_PROBE_TOKENS = 4096  # hidden reasoning counts toward the limit
_SAMPLING_SETTINGS = frozenset({"temperature", "top_p"})
# `transformers serve` decodes greedily without this.
_DO_SAMPLE = {"generation_config": '{"do_sample": true, "top_k": 0}'}
_CLAUDE_NAME = re.compile(r"(^|[/.])claude-", re.IGNORECASE)
_logger = logging.getLogger(__name__)


class Negotiator:
    """Converts `Decoding` into request parameters that the server of `client` accepts."""

    def __init__(self, client: ServerClient, decoding: Decoding, reasoning_effort: str | None) -> None:
        self.client = client
        self.decoding = decoding
        self.reasoning_effort = reasoning_effort  # which parameters a server accepts can depend on it
        self.options: dict[str, Any] = {"logprobs": True}
        self.omitted_settings: set[str] = set()
        self.token_limit_name = "max_tokens"
        self.probe_tokens = _PROBE_TOKENS
        self.seeds = count()

    def fetch_completion(self, request: Request, decoding: Decoding, **fields: Any) -> Completion:
        settings = {"temperature": decoding.temperature, "top_p": decoding.top_p, "seed": request.seed}
        accepted = {name: value for name, value in settings.items() if name not in self.omitted_settings}
        parameters = {**accepted, self.token_limit_name: decoding.max_tokens, **self.options, **fields}
        return self.client.fetch_chat_completion(request, parameters)

    def send_probe(self, temperature: float = 1.0, top_p: float = 1.0) -> str:
        """Return the visible text of one short response, sampled with a new seed."""
        request = Request(_PROBE_MESSAGES, next(self.seeds), self.reasoning_effort)
        completion = self.fetch_completion(request, Decoding(temperature, top_p, self.probe_tokens))
        return ((completion.reasoning_content or "") + completion.response).strip()

    def negotiate_parameters(self) -> frozenset[str]:
        """Adapt the parameters to the server, and return the settings that it does not demonstrably apply."""
        require(  # Anthropic's compatible endpoint lowers it without a word
            self.decoding.temperature <= 1 or not _CLAUDE_NAME.search(self.client.model),
            f"Claude models take a temperature of at most 1, got {self.decoding.temperature}; pass --temperature",
        )
        has_text = bool(self._probe_until_accepted()) or self._extend_probe_limit()
        if has_text and self.decoding.temperature and not self._has_varied_responses():
            self._enable_sampling()
            unapplied = _SAMPLING_SETTINGS & self.omitted_settings
        elif "temperature" in self.omitted_settings or (has_text and self._is_greedy_at_zero()):
            unapplied = _SAMPLING_SETTINGS & self.omitted_settings
        else:
            unapplied = _SAMPLING_SETTINGS
        for name in sorted(unapplied):
            behavior = "rejects" if name in self.omitted_settings else "shows no effect of"
            _logger.warning("%s %s %s, which is recorded as null.", self.client.url, behavior, name)
        return unapplied

    def _probe_until_accepted(self) -> str:
        """Drop or rename one rejected parameter per attempt. Each is changed at most once."""
        while True:
            try:
                return self.send_probe(self.decoding.temperature, self.decoding.top_p)
            except RejectedRequestError as error:
                if "logprobs" in error.detail and "logprobs" in self.options:
                    del self.options["logprobs"]
                elif "max_tokens" in error.detail and self.token_limit_name == "max_tokens":
                    self.token_limit_name = "max_completion_tokens"
                elif "seed" in error.detail and "seed" not in self.omitted_settings:
                    self.omitted_settings.add("seed")
                    _logger.warning("%s rejects seed, so its samples cannot be repeated.", self.client.url)
                elif "top_p" in error.detail and "top_p" not in self.omitted_settings:
                    self.omitted_settings.add("top_p")
                elif "temperature" in error.detail and "temperature" not in self.omitted_settings:
                    if self._accepts_other_temperature():
                        raise  # only the value is out of range, and the user must choose another
                    self.omitted_settings.add("temperature")
                elif not self.options.pop("logprobs", False):
                    raise

    def _accepts_other_temperature(self) -> bool:
        try:
            self.send_probe(temperature=0.5)
        except RejectedRequestError as error:
            return "temperature" not in error.detail
        return True

    def _extend_probe_limit(self) -> bool:
        """Return whether a probe has visible text once its limit allows for hidden reasoning."""
        self.probe_tokens = _REASONING_PROBE_TOKENS
        try:
            return bool(self.send_probe())
        except RejectedRequestError:
            self.probe_tokens = _PROBE_TOKENS
            return False

    def _has_varied_responses(self) -> bool:
        temperature = max(1.0, self.decoding.temperature)
        first_text = self.send_probe(temperature)
        return any(self.send_probe(temperature) != first_text for _ in range(_PROBE_COUNT - 1))

    def _enable_sampling(self) -> None:
        self.options |= _DO_SAMPLE
        try:
            is_sampling = self._has_varied_responses()
        except RejectedRequestError:
            is_sampling = False
        require(
            is_sampling,
            f"{self.client.url} gave one response to {_PROBE_COUNT} seeds, so it ignores the temperature "
            "and would only give copies",
        )

    def _is_greedy_at_zero(self) -> bool:
        """Require two repeated texts, not all, because batched greedy decoding is not bit-reproducible."""
        texts = set()
        for probe_count in range(1, _PROBE_COUNT + 1):
            try:
                texts.add(self.send_probe(temperature=0.0))
            except RejectedRequestError:
                return True  # a server that validates the value reads it
            if probe_count - len(texts) >= 2:
                return True
        return False
