"""Loading a model of transformers, as it is for training or converted layer by layer for decoding on a CPU."""

import ctypes
import mmap
import sys
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from cotlen.errors import require
from cotlen.sampling.engines.chat_tokenizer import load_pretrained
from cotlen.sampling.engines.cpu_linear import Float32Linear, Int8Linear
from cotlen.sampling.engines.paged_batch import supports_paging
from cotlen.sampling.engines.protocol import Precision

_MADV_PAGEOUT = 21  # from Linux's mman-common.h


def select_precision(device: str) -> Precision:
    """Return bfloat16 if `device` supports it natively, and otherwise float32."""
    if device == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if is_native else "float32"


def load_model(name: str, device: str, precision: Precision | None = None) -> Any:
    """Return the model `name` with its own layers, which can be trained."""
    return _load_weights(name, getattr(torch, precision or select_precision(device))).to(device)


def load_inference_model(name: str, precision: Precision | None = None) -> Any:
    """Return the model `name` in its fastest form. It is on a GPU if there is one, unless `precision` is int8."""
    device = "cuda" if torch.cuda.is_available() and precision != "int8" else "cpu"
    precision = precision or select_precision(device)
    if device == "cuda" or precision == "bfloat16" or not torch.backends.mkldnn.is_available():
        require(precision != "int8", "precision int8 needs oneDNN, which this build of torch lacks")
        return load_model(name, device, precision)
    model = _load_weights(name, "auto")  # the checkpoint's own dtype, so that it is mapped and not copied
    if precision == "int8":
        _convert_layers(model, Int8Linear)
    elif supports_paging(model):  # recurrent layers read the weights of their linear layers directly
        _convert_layers(model, Float32Linear)
    for parameter in model.parameters():
        parameter.data = parameter.data.float()
    return model


def _load_weights(name: str, dtype: torch.dtype | str) -> Any:
    return load_pretrained(AutoModelForCausalLM, name, dtype=dtype, use_safetensors=True).eval()


class _MappedEmbedding(nn.Module):
    """An embedding that stays in the checkpoint's file, so that only the rows in use take memory."""

    def __init__(self, embedding: nn.Embedding) -> None:
        super().__init__()
        self.weight = embedding.weight.detach()

    def forward(self, tokens: Tensor) -> Tensor:
        return self.weight[tokens].float()


def _convert_layers(model: nn.Module, linear_type: type[Float32Linear | Int8Linear]) -> None:
    for name in [name for name, _ in model.named_modules()]:
        layer = model.get_submodule(name)
        if type(layer) is nn.Linear:
            model.set_submodule(name, linear_type(layer))
            _release_mapped_pages(layer.weight)
        elif type(layer) is nn.Embedding:
            model.set_submodule(name, _MappedEmbedding(layer))


def _release_mapped_pages(tensor: Tensor) -> None:
    """Tell Linux that the pages of `tensor` need not stay resident. Its values do not change."""
    if sys.platform == "linux":
        start = tensor.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(tensor.nbytes), _MADV_PAGEOUT)
