"""One completion from an OpenAI-compatible server: credentials, retries and errors."""

import os
import time
from typing import Any
from urllib.parse import urlsplit

import openai

from cotlen.errors import CotlenError, require
from cotlen.sampling.engines.completions import get_field, parse_completion
from cotlen.sampling.engines.model_names import is_same_model
from cotlen.sampling.engines.protocol import TEMPLATE_FIELD, Completion, Request, RequestFields, is_finished

API_KEY_VARIABLE = "COTLEN_API_KEY"  # not OPENAI_API_KEY, which would then go to whatever server is named
HTTP_RETRIES = 6  # the SDK backs off from 0.5 s to 8 s, or as Retry-After says
INTERRUPTION_DELAYS = (0.0, 0.25, 0.5, 1.0, 2.0)  # seconds before each attempt at a complete response
# OpenAI can answer 400 with this text when hidden reasoning uses the whole token limit.
_TOKEN_LIMIT_MESSAGE = "max_tokens or model output limit was reached"


class RequestError(CotlenError):
    """One request failed. The server may still serve others."""


class RejectedRequestError(RequestError):
    """The server refused the content of a request. `detail` is the parameter that it names, or its message."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


def _create_sdk_client(url: str, api_key: str) -> openai.OpenAI:
    """The SDK's constructor turns OPENAI_* variables into headers and credentials, so it runs without them."""
    removed_variables = {
        name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")
    }
    try:
        timeout = openai.Timeout(3600, connect=10)
        return openai.OpenAI(
            base_url=url, api_key=api_key or "none", max_retries=HTTP_RETRIES, timeout=timeout
        )
    finally:
        os.environ.update(removed_variables)


class ServerClient:
    def __init__(self, model: str, url: str, fields: RequestFields) -> None:
        parts = urlsplit(url)
        require(
            parts.scheme in ("http", "https") and parts.hostname and not (parts.query or "@" in parts.netloc),
            "--server takes a URL such as http://127.0.0.1:8000/v1, with no key in it; "
            f"set {API_KEY_VARIABLE} for that",
        )
        self.model = model
        self.url = url
        self.fields = fields
        self.api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
        require(
            self.api_key.isascii() and self.api_key.isprintable(),
            f"{API_KEY_VARIABLE} must hold only printable ASCII characters",
        )
        self.sdk_client = _create_sdk_client(url, self.api_key)
        self.reports_finish_reason = False  # once it has, a response without one is incomplete

    def fetch_chat_completion(self, request: Request, parameters: dict[str, Any]) -> Completion:
        body = {"messages": request.messages, **self.fields, **parameters}
        if request.reasoning_effort:
            body["reasoning_effort"] = request.reasoning_effort
        return self._fetch_response("/chat/completions", body)[0]

    def fetch_text_completion(self, parameters: dict[str, Any]) -> tuple[Completion, Any]:
        """Return the response of the completions endpoint, which applies no chat template, and its body."""
        fields = {name: value for name, value in self.fields.items() if name != TEMPLATE_FIELD}
        return self._fetch_response("/completions", fields | parameters)

    def _fetch_response(self, path: str, parameters: dict[str, Any]) -> tuple[Completion, Any]:
        """Return a finished response and its body, resending the request while it is interrupted or malformed."""
        for delay in INTERRUPTION_DELAYS:
            time.sleep(delay)
            body = self._post_request(path, parameters)
            served_model = get_field(body, "model")
            require(  # llama.cpp answers with its loaded model, whichever is requested
                not served_model or is_same_model(self.model, str(served_model)),
                f"{self.url} answered as {self._sanitize_text(served_model)!r}, not {self.model!r}; check --model",
            )
            completion = parse_completion(body)
            if completion is None:
                cause = f"sent no message: {self._sanitize_text(body)}"
            elif is_finished(completion.finish_reason):
                self.reports_finish_reason = True
                return completion, body
            elif completion.finish_reason is None and completion.response and not self.reports_finish_reason:
                return completion, body
            else:
                cause = (
                    f"ended the response with finish_reason {self._sanitize_text(completion.finish_reason)!r}"
                )
        raise RequestError(f"in {len(INTERRUPTION_DELAYS)} attempts, {self.url} {cause}")

    def _post_request(self, path: str, parameters: dict[str, Any]) -> Any:
        try:
            return self.sdk_client.post(path, body={"model": self.model, **parameters}, cast_to=object)
        except openai.APIStatusError as error:
            status = error.status_code
            if status == 400 and _TOKEN_LIMIT_MESSAGE in str(error.body):
                token_limit = parameters.get("max_completion_tokens") or parameters.get("max_tokens")
                choice = {"message": {"content": ""}, "finish_reason": "length"}
                return {"choices": [choice], "usage": {"completion_tokens": token_limit}}
            server_message = get_field(error.body, "message") or error.body
            hint = (
                f" (set {API_KEY_VARIABLE})" if status == 401 or (status == 403 and not self.api_key) else ""
            )
            message = f"{self.url} answered {status}{hint}: {self._sanitize_text(server_message)}"
            if status in (400, 403, 422):
                raise RejectedRequestError(message, str(error.param or server_message)) from None
            raise RequestError(message) from None
        except (openai.APIError, ValueError) as error:
            cause = self._sanitize_text(error.__cause__ or error)
            raise RequestError(f"no answer from {self.url}: {cause}") from None

    def _sanitize_text(self, value: object) -> str:
        """Return server output as one short printable line, without the API key that some servers echo."""
        text = str(value).replace(self.api_key, "[key]") if self.api_key else str(value)
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300]
