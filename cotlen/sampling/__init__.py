"""Sampling a real LLM by the paper's protocol, into a file that `cotlen analyze` reads."""

from cotlen.sampling.engines.protocol import Decoding
from cotlen.sampling.machinery import Machinery
from cotlen.sampling.plan import Example, Sampling
from cotlen.sampling.sampler import sample

__all__ = ["Decoding", "Example", "Machinery", "Sampling", "sample"]
