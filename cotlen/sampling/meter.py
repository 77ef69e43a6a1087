"""The rate of a run in tokens a second, without the time to load its model."""

from time import perf_counter


class TokenMeter:
    def __init__(self) -> None:
        self.token_count = 0
        self.start_time: float | None = None

    def add_tokens(self, token_count: int) -> None:
        """The first call starts the clock."""
        self.start_time = self.start_time or perf_counter()
        self.token_count += token_count

    def __str__(self) -> str:
        if self.start_time is None:
            return "Starting the engine"
        rate = self.token_count / (perf_counter() - self.start_time)
        return f"{self.token_count:,} tokens, {rate:,.1f} a second"
