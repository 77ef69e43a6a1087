"""A verl plugin (`critic.model.external_lib`) that loads the PPO critic without flash-attn.

verl 0.10's loader ignores the configured attention implementation and always requests FlashAttention 2, whose
package does not compile against the torch that vLLM requires. verl activates a plugin by importing it.
"""

import torch
import verl.utils.model
from transformers import AutoModelForTokenClassification, PreTrainedConfig


def load_critic(
    local_path: str, torch_dtype: torch.dtype, model_config: PreTrainedConfig, trust_remote_code: bool
) -> torch.nn.Module:
    """Load the model with a scalar head, using the attention implementation in `model_config`."""
    return AutoModelForTokenClassification.from_pretrained(
        local_path, dtype=torch_dtype, config=model_config, trust_remote_code=trust_remote_code
    )


verl.utils.model.load_valuehead_model = load_critic
