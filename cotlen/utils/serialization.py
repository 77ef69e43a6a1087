"""The mapping between Python names and the names in keys and stored files.

Stored names never change. To rename a field, a task class or a hashed function, declare its stored name:

    learning_rate: float = stored_as("rate", 3e-3)
    error_rate: float = stored_as("slip_rate", neutral(0.0))
    initialization: str = stored_as("start", "sinusoidal", values={"sinusoidal": "waves"})

    @stored_name("graded")
    def grade_responses(path): ...

To rename a tensor of a saved training state, add it to `STORED_TENSOR_NAMES`.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, field, fields, is_dataclass
from hashlib import sha256
from types import NoneType
from typing import Any, get_args, get_type_hints

import numpy as np

from cotlen.errors import require

# For the tensors under each prefix (a regular expression): the next component's Python name, and its stored name.
STORED_TENSOR_NAMES = {
    r"blocks\.\d+\.": {"out_proj": "mix", "up_proj": "up", "down_proj": "down"},
    r"soap\.\d+\.": {"initial_lr": "rate", "exp_avg": "mean", "exp_avg_sq": "squares"},
}


def neutral(value: Any, *, default: Any = MISSING) -> Any:
    """Return a dataclass field that is omitted from keys while it equals `value`. Never change that value.

    Stored settings that lack the field are read as `value`. New settings get `default`, if it is given.
    """
    return field(default=value if default is MISSING else default, metadata={"neutral": value})


def stored_as(name: str, default: Any = MISSING, *, values: Mapping[Any, Any] | None = None) -> Any:
    """Return a dataclass field that is stored under `name`.

    `default` is a value, `neutral(value)` or `dataclasses.field(...)`. `values` maps Python values to stored
    ones, and any other value is stored as it is.
    """
    field_info = default if isinstance(default, Field) else field(default=default)
    field_info.metadata = type(field_info.metadata)(
        {**field_info.metadata, "stored_name": name, "stored_values": values or {}}
    )
    return field_info


def stored_name[Definition](name: str) -> Callable[[Definition], Definition]:
    """Return a decorator that declares the stored name of a class or a function. Subclasses do not inherit it."""

    def set_stored_name(definition: Any) -> Any:
        definition.__stored_name__ = name
        return definition

    return set_stored_name


def get_stored_name(definition: Any) -> str:
    """Return the name that identifies a class or a function in keys and stored files."""
    return vars(definition).get("__stored_name__", definition.__name__)


def serialize(value: Any) -> Any:
    """Convert settings to JSON values, with every dataclass field under its stored name."""
    if is_dataclass(value):
        return {
            name: serialize(_get_stored_value(value, field_info))
            for name, field_info in _get_stored_fields(value).items()
        }
    if isinstance(value, tuple | list):
        return [serialize(item) for item in value]
    if isinstance(value, dict):
        return {name: serialize(item) for name, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def serialize_for_key(value: Any) -> Any:
    """Like `serialize`, but canonical: fields at their neutral values are omitted, and 1.0 is written as 1."""
    if is_dataclass(value):
        return {
            name: serialize_for_key(_get_stored_value(value, field_info))
            for name, field_info in _get_stored_fields(value).items()
            if getattr(value, field_info.name) != field_info.metadata.get("neutral", MISSING)
        }
    if isinstance(value, tuple):
        return [serialize_for_key(item) for item in value]
    return int(value) if isinstance(value, float | np.integer) and value % 1 == 0 else value


def deserialize[Settings](
    settings_type: type[Settings], stored: Any, subclasses: Mapping[type, type] | None = None
) -> Settings:
    """Invert `serialize`. `subclasses` maps a field's annotated class, such as `Task`, to the class to build.

    Only a neutral field may be absent from `stored`: any other default could differ from the value that was used.
    """
    type_name = get_stored_name(settings_type)
    stored_fields = _get_stored_fields(settings_type)
    require(isinstance(stored, dict), f"the {type_name} settings are not a JSON object")
    unknown = sorted(stored.keys() - stored_fields.keys())
    require(not unknown, f"unknown {type_name} settings: {', '.join(unknown)}")
    missing = [
        name
        for name, field_info in stored_fields.items()
        if name not in stored and "neutral" not in field_info.metadata
    ]
    require(not missing, f"missing {type_name} settings: {', '.join(missing)}")

    annotations = get_type_hints(settings_type)
    arguments = {
        field_info.name: field_info.metadata["neutral"]
        for name, field_info in stored_fields.items()
        if name not in stored
    }
    for name, value in stored.items():
        field_info = stored_fields[name]
        annotation = annotations[field_info.name]
        if value is not None and NoneType in get_args(annotation):
            annotation = get_args(annotation)[0]
        if isinstance(annotation, type) and is_dataclass(annotation):
            value = deserialize((subclasses or {}).get(annotation, annotation), value, subclasses)
        elif stored_values := field_info.metadata.get("stored_values"):
            value = next((key for key, stored_value in stored_values.items() if stored_value == value), value)
        arguments[field_info.name] = _convert_lists_to_tuples(value)
    return settings_type(**arguments)


def compute_digest(value: Any) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of a JSON value."""
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def serialize_tensors[Tensor](state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename a training state's tensors to their stored names."""
    return {_get_stored_tensor_name(name): tensor for name, tensor in state.items()}


def deserialize_tensors[Tensor](
    stored: Mapping[str, Tensor], python_names: Iterable[str]
) -> dict[str, Tensor]:
    """Invert `serialize_tensors` for the tensors in `python_names`. The others keep their stored names."""
    renames = {_get_stored_tensor_name(name): name for name in python_names}
    return {renames.get(name, name): tensor for name, tensor in stored.items()}


def _get_stored_tensor_name(name: str) -> str:
    for prefix, renames in STORED_TENSOR_NAMES.items():
        if match := re.fullmatch(rf"({prefix})([^.]+)(.*)", name):
            return match[1] + renames.get(match[2], match[2]) + match[3]
    return name


def _get_stored_fields(settings: Any) -> dict[str, Field[Any]]:
    stored_fields = {
        field_info.metadata.get("stored_name", field_info.name): field_info for field_info in fields(settings)
    }
    if len(stored_fields) < len(fields(settings)):
        raise TypeError(f"two fields of {settings!r} have the same stored name")
    return stored_fields


def _get_stored_value(settings: Any, field_info: Field[Any]) -> Any:
    value = getattr(settings, field_info.name)
    stored_values = field_info.metadata.get("stored_values")
    return stored_values.get(value, value) if stored_values else value


def _convert_lists_to_tuples(value: Any) -> Any:
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value
