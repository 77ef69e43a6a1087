"""Option types, defaults and parsers that several commands share."""

import re
from collections.abc import Callable, Sequence
from inspect import signature
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import Option

from cotlen.errors import require
from cotlen.studies.profiles import PROFILES

DEFAULT_PROFILE = "laptop"
_PROFILE_NAMES = ", ".join(PROFILES)

AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
ProfileOption = Annotated[str, Option(help=f"The profile that supplies the settings: {_PROFILE_NAMES}.")]
RecomputeProfileOption = Annotated[
    str | None,
    Option(
        help=f"Compute the studies with this profile ({_PROFILE_NAMES}). Default: read the recorded tables."
    ),
]


def get_lazy_default(target: str, parameter: str, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    """Return an option default that equals the default of `parameter` in `target` ("module:callable").

    The module is imported only when the option's command runs or prints its own help.
    """

    class LazyDefault:
        def __call__(self) -> Any:  # typer calls a callable default
            return convert(signature(resolve_name(target)).parameters[parameter].default)

        def __str__(self) -> str:  # and prints it in the help
            return str(self())

    return LazyDefault()


def parse_integers(text: str, option_name: str) -> tuple[int, ...]:
    """Parse comma-separated integers and inclusive ranges, such as 4,8 or 1..10."""
    require(
        re.fullmatch(r"\d{1,4}(\.\.\d{1,4})?(, ?\d{1,4}(\.\.\d{1,4})?)*", text),
        f"{option_name} takes integers such as 8, 4,8,12 or 1..10; got {text!r}",
    )
    values: list[int] = []
    for item in text.split(","):
        bounds = [int(bound) for bound in item.split("..")]
        require(bounds[0] <= bounds[-1], f"a range in {option_name} must be ascending; got {text!r}")
        values += range(bounds[0], bounds[-1] + 1)
    return tuple(values)


def format_integers(values: Sequence[int]) -> str:
    """Invert `parse_integers`."""
    if len(values) > 1 and list(values) == list(range(values[0], values[-1] + 1)):
        return f"{values[0]}..{values[-1]}"
    return ",".join(map(str, values))
