"""A trained model as a directory that `transformers.GPT2LMHeadModel` and `AutoTokenizer` load."""

import json
import re
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from cotlen.model.config import Size
from cotlen.model.network import GPT
from cotlen.tasks.task import END, GO, PAD, Task

_LINEAR_LAYER_NAMES = {
    "qkv": "attn.c_attn",
    "out_proj": "attn.c_proj",
    "up_proj": "mlp.c_fc",
    "down_proj": "mlp.c_proj",
}
_CHAT_TEMPLATE = (
    "{% for m in messages %}{{ m['content'] }}{% if m['role'] == 'user' %}" + GO + "{% endif %}{% endfor %}"
)


def save_checkpoint(model: GPT, task: Task, directory: Path) -> None:
    """Save the model. A looped model is unrolled into a plain GPT-2 that gives the same logits."""
    state = model.state_dict()
    weights = {
        transformers_name: (state[name].T if is_transposed else state[name])
        for name, transformers_name, is_transposed in _map_tensor_names(model)
    }
    config = {
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        "activation_function": "gelu",
        "n_layer": len(model.unrolled_blocks),
        "n_embd": model.size.width,
        "n_head": model.size.heads,
        "num_key_value_heads": model.size.heads,  # verl reads this from every model
        "n_positions": model.context,
        "vocab_size": len(task.vocabulary),
        **dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0.0),
        "bos_token_id": None,
        "eos_token_id": task.ids[END],
        "pad_token_id": task.ids[PAD],
    }
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": END,
        "pad_token": PAD,
        "model_max_length": model.context,
        "model_input_names": ["input_ids", "attention_mask"],
        "chat_template": _CHAT_TEMPLATE,
    }
    copies = {name: w.cpu().clone(memory_format=torch.contiguous_format) for name, w in weights.items()}
    (directory / "model.safetensors").write_bytes(save(copies, {"format": "pt"}))
    (directory / "config.json").write_text(json.dumps(config, indent=1))
    (directory / "tokenizer.json").write_text(_build_tokenizer(task).to_str(), encoding="utf-8")
    (directory / "tokenizer_config.json").write_text(json.dumps(tokenizer_config, indent=1))


def load_checkpoint(directory: Path, size: Size) -> GPT:
    """Load the model that `save_checkpoint` wrote to `directory`, on the CPU and in evaluation mode."""
    weights = load_file(directory / "model.safetensors")
    model = GPT(size, len(weights["transformer.wte.weight"]), len(weights["transformer.wpe.weight"]))
    model.load_state_dict(
        {
            name: weights[transformers_name].T if is_transposed else weights[transformers_name]
            for name, transformers_name, is_transposed in _map_tensor_names(model)
        }
    )
    return model.eval()


def _map_tensor_names(model: GPT) -> list[tuple[str, str, bool]]:
    """Each tensor's name here and in transformers, and whether transformers stores it transposed."""
    names = [
        (name, f"transformer.{name}", False) for name in model.state_dict() if not name.startswith("blocks")
    ]
    for i, block in enumerate(model.unrolled_blocks):
        for name in block.state_dict():
            layer, kind = name.split(".")
            transformers_name = f"transformer.h.{i}.{_LINEAR_LAYER_NAMES.get(layer, layer)}.{kind}"
            names.append(
                (
                    f"blocks.{i % model.size.layers}.{name}",
                    transformers_name,
                    layer in _LINEAR_LAYER_NAMES and kind == "weight",
                )
            )
    return names


def _build_tokenizer(task: Task) -> Tokenizer:
    # The unknown token is not in the vocabulary, so unknown text raises an error.
    tokenizer = Tokenizer(models.WordLevel(task.ids, unk_token="<UNKNOWN>"))
    token_pattern = "|".join(map(re.escape, sorted(task.vocabulary, key=len, reverse=True)))
    split = pre_tokenizers.Split(Regex(token_pattern), "isolated")
    if task.spaces:
        tokenizer.pre_tokenizer, tokenizer.decoder = split, decoders.Fuse()
    else:  # encoding drops the spaces between tokens, and decoding restores them
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), split])
    return tokenizer
