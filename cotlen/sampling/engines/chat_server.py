"""Any server with OpenAI's chat completions. Each sample is a request of its own, since some ignore `n`."""

from collections.abc import Sequence

from cotlen.sampling.engines.client import RequestError, ServerClient
from cotlen.sampling.engines.concurrency import map_concurrently
from cotlen.sampling.engines.negotiation import Negotiator
from cotlen.sampling.engines.protocol import (
    NATIVE_BUDGET_FIELDS,
    Decoding,
    Failure,
    Outcomes,
    Request,
    Response,
    TokenCallback,
)
from cotlen.sampling.engines.reasoning_probes import require_applied_budget, require_applied_effort


class ChatGenerator:
    """`budgets` go to the server as its native thinking budget."""

    def __init__(
        self,
        client: ServerClient,
        concurrency: int,
        decoding: Decoding,
        efforts: Sequence[str],
        budgets: Sequence[int],
    ) -> None:
        self.concurrency = concurrency
        self.decoding = decoding
        self.budgets = budgets
        self.negotiator = Negotiator(client, decoding, efforts[-1] if efforts else None)
        self.unapplied_settings = self.negotiator.negotiate_parameters()
        if efforts:
            require_applied_effort(self.negotiator, efforts, concurrency)
        if budgets:
            require_applied_budget(self.negotiator)

    def generate_responses(self, requests: Sequence[Request], on_tokens: TokenCallback) -> Outcomes:
        for index, outcome in map_concurrently(self._fetch_responses, requests, self.concurrency):
            if not isinstance(outcome, Failure):
                on_tokens(sum(response.completion.tokens or 0 for response in outcome))
            yield index, outcome

    def _fetch_responses(self, request: Request) -> list[Response] | Failure:
        responses = []
        try:
            for budget in (*self.budgets, None):
                fields = dict.fromkeys(NATIVE_BUDGET_FIELDS, budget) if budget else {}
                completion = self.negotiator.fetch_completion(request, self.decoding, **fields)
                responses.append(Response(completion, budget, None if budget else False))
        except RequestError as error:
            self.negotiator.send_probe()  # raises if the fault is the server's, and not this request's
            return Failure(str(error))
        return responses
