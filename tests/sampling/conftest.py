import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from cotlen.sampling import Decoding, Sampling
from cotlen.sampling.engines.protocol import Continuation, ProgramRun, Request
from cotlen.sampling.forcing.generator import TokenGenerator

PLAIN_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "


@pytest.fixture
def create_tokenizer():
    """Return a function that builds a tokenizer of bytes, in which only ".\\n" and special tokens are longer."""

    def create(template=PLAIN_TEMPLATE, special_tokens=()):
        symbols = ["<eos>", *sorted(pre_tokenizers.ByteLevel.alphabet()), ".Ċ"]
        backend = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(symbols)}, [(".", "Ċ")]))
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        backend.decoder = decoders.ByteLevel()
        tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=backend, eos_token="<eos>", chat_template=template
        )
        tokenizer.add_tokens(list(special_tokens), special_tokens=True)
        return tokenizer

    return create


class ScriptedEngine:
    """A model that continues the text so far with `script(text)` and the EOS token. It ignores `Prefix.stop`."""

    context_length = 10_000

    def __init__(self, tokenizer, script):
        self.tokenizer = tokenizer
        self.script = script
        self.prefixes = []

    def run_programs(self, programs, _):
        for index, program in enumerate(programs):
            run = ProgramRun(index, program)
            while run.resume(self.continue_prefix(run.prefix)):
                pass
            yield index, run.result

    def continue_prefix(self, prefix):
        self.prefixes.append(prefix)
        script_tokens = self.tokenizer.encode(self.script(self.tokenizer.decode(prefix.tokens)) + "<eos>")
        tokens = script_tokens[: prefix.decoding.max_tokens]
        return Continuation(tokens, [-1.0] * len(tokens), tokens == script_tokens)


@pytest.fixture
def run_script():
    """Return a function that samples the question "Q" from a script, and returns its responses and prefixes."""

    def run(tokenizer, script, max_tokens=500, **settings):
        engine = ScriptedEngine(tokenizer, script)
        sampling = Sampling("scripted", "sum-2", decoding=Decoding(max_tokens=max_tokens), **settings)
        request = Request(
            [{"role": "user", "content": "Q"}], 0, None, max(sampling.forced_steps, default=None)
        )
        ((_, responses),) = TokenGenerator(engine, sampling).generate_responses([request])
        return responses, engine.prefixes

    return run
