"""A verl reward manager that applies a job's `RewardConfig` to the correctness from `cotlen.rl.rewards`.

It is a manager and not a reward function, because verl does not give the latter a response's token count.
"""

from pathlib import Path
from typing import Any

from verl import DataProto
from verl.experimental.reward_loop.reward_manager import NaiveRewardManager

from cotlen.rl.shaping import Response, build_reward_function
from cotlen.rl.verl.job import read_reward


class ShapedRewardManager(NaiveRewardManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.max_tokens = self.config.data.max_response_length
        job_directory = Path(self.config.data.train_files).parent
        self.compute_reward = build_reward_function(read_reward(job_directory), self.max_tokens)

    async def run_single(self, data: DataProto) -> dict[str, Any]:
        """Score the last response in `data`. The extra field "acc", which validation reports, keeps its 0 or 1."""
        result = await super().run_single(data)
        tensors = data[-1:][0].batch
        token_count = int(tensors["attention_mask"][-len(tensors["responses"]) :].sum())
        text = self.tokenizer.decode(tensors["responses"][:token_count], skip_special_tokens=True)
        response = Response(text, bool(result["reward_score"]), token_count, self.max_tokens)
        return result | {"reward_score": self.compute_reward(response)}
