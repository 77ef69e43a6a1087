"""The four sizes at which every study can run."""

from typing import Literal, cast, get_args

from cotlen.errors import require

Profile = Literal["smoke", "laptop", "gpu", "paper"]
PROFILES: tuple[Profile, ...] = get_args(Profile)


def parse_profile(name: str) -> Profile:
    """Return `name` if it is one of `PROFILES`, and otherwise raise `CotlenError`."""
    require(name in PROFILES, f"unknown profile {name!r}; choose from {', '.join(PROFILES)}")
    return cast(Profile, name)
