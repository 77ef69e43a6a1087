import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public data beside the checkout. Tests that use it skip without it."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("no shared/data beside the checkout")
    return directory


@pytest.fixture(autouse=True)
def empty_store(tmp_path, monkeypatch):
    """No test reads or writes the user's runs."""
    monkeypatch.setenv("COTLEN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def tiny_run():
    """A run that learns single additions in a second or two, and so produces both correct and wrong chains."""
    from cotlen.tasks import Arithmetic
    from cotlen.training.settings import Recipe, Run, Size

    recipe = Recipe(steps=200, batch_size=24, bucket_count=2, warmup_steps=20, curriculum=0.0)
    return Run(Arithmetic(1, 3, 2), Size(2, 32, 2, context=32), recipe)


@pytest.fixture(scope="session")
def tiny_model(tiny_run):
    from cotlen.training.trainer import Trainer

    trainer = Trainer(tiny_run)
    list(trainer.iterate_training())
    return trainer.model.eval()


@pytest.fixture(scope="session")
def site_store(tmp_path_factory):
    """The store that holds the book's live models."""
    return Path(os.environ.get("COTLEN_SITE_STORE") or tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def site(tmp_path_factory, site_store):
    """The whole book as `make book` builds it, or the one that COTLEN_SITE names."""
    if site_path := os.environ.get("COTLEN_SITE"):
        return Path(site_path).absolute()
    from cotlen.book.build import build_book

    directory = tmp_path_factory.mktemp("book")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COTLEN_HOME", str(site_store))
        return build_book(directory)


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def page(chromium):
    """A browser page with the network off."""
    context = chromium.new_context(offline=True)
    yield context.new_page()
    context.close()


@pytest.fixture(scope="session")
def tiny_llm(tmp_path_factory):
    """A directory with a random chat model of two layers, whose responses end after a dozen tokens or so."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    words = ["<end>", "?", *map(str, range(10))]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{% for m in messages %}{{ m['content'] }} 0 {% endfor %}"
    directory = tmp_path_factory.mktemp("tiny-llm")
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", chat_template=template
    ).save_pretrained(directory)
    torch.manual_seed(0)
    shape = {
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 160,
    }
    config = LlamaConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=32,
        initializer_range=0.2,
        eos_token_id=0,
        **shape,
    )
    LlamaForCausalLM(config).save_pretrained(directory)
    return str(directory)
