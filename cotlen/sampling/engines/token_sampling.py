"""Drawing the next token from logits, with a generator for each row so that a sample does not depend on its batch."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from cotlen.sampling.engines.protocol import Decoding

_CPU_CHUNK_ROWS = 4  # their logits fit the CPU's cache


def sample_top_p(logits: Tensor, decoding: Decoding, rngs: Sequence[np.random.Generator]) -> Tensor:
    """Sample one token for each row of `logits`, with that row's generator in `rngs`.

    This is rejection sampling: a token is in the nucleus if the likelier tokens have a total mass below `top_p`.
    """
    if decoding.temperature == 0:
        return logits.argmax(-1)
    probabilities = (logits / decoding.temperature).softmax(-1)
    next_tokens = torch.empty(len(logits), dtype=torch.long, device=logits.device)
    rows = torch.arange(len(logits), device=logits.device)
    cumulative = probabilities.cumsum(-1)
    while len(rows):
        draws = cumulative.new_tensor([rngs[row].random(dtype=np.float32) for row in rows.tolist()])
        tokens = torch.searchsorted(cumulative, (1 - draws[:, None]) * cumulative[:, -1:])
        next_tokens[rows] = tokens[:, 0]
        if decoding.top_p == 1:
            break
        is_outside_nucleus = (
            torch.where(probabilities > probabilities.gather(1, tokens), probabilities, 0).sum(-1)
            >= decoding.top_p
        )
        rows, probabilities, cumulative = (
            rows[is_outside_nucleus],
            probabilities[is_outside_nucleus],
            cumulative[is_outside_nucleus],
        )
    return next_tokens


def sample_next_tokens(
    logits: Tensor, decodings: Sequence[Decoding], rngs: Sequence[np.random.Generator]
) -> tuple[list[int], list[float]]:
    """Return a token for each row of `logits`, and its log-probability before temperature."""
    chunk_size = _CPU_CHUNK_ROWS if logits.is_cpu else len(logits)
    tokens = []
    logprobs = []
    for _, chunk in groupby(
        range(len(logits)), lambda row: (row // chunk_size, decodings[row].temperature, decodings[row].top_p)
    ):
        indices = list(chunk)
        rows = slice(indices[0], indices[-1] + 1)
        chunk_logprobs = logits[rows].float().log_softmax(-1)
        chunk_tokens = sample_top_p(chunk_logprobs, decodings[rows.start], rngs[rows])
        tokens += chunk_tokens.tolist()
        logprobs += chunk_logprobs.gather(1, chunk_tokens[:, None])[:, 0].tolist()
    return tokens, logprobs
