"""Decide which field has which role, from the first records of a file.

A flag beats the file's format, which beats a default name, which beats a name pattern.
"""

from dataclasses import dataclass, field
from typing import Literal

from cotlen.data.lengths import COUNTERS
from cotlen.data.readers import name_patterns, values
from cotlen.data.readers.fields import (
    DEFAULT_FIELD_NAMES,
    KNOWN_FIELD_NAMES,
    FieldError,
    Fields,
    find_default_fields,
    get_leaf_name,
    get_role_names,
    normalize_name,
)
from cotlen.data.readers.records import Records
from cotlen.data.usage import get_usage_kind

Origin = Literal["flag", "format", "name", "pattern"]

QUESTION_ROLES = ("id", "text", "row_id")
# The roles that describe a request. They are also found inside `_CONTAINERS`.
REQUEST_ROLES = (
    *("usage", "truncated", "budget", "max_tokens", "tokens", "reasoning_tokens", "finish_reason", "forced"),
    *("error", "status", "temperature", "top_p", "top_k", "reasoning_effort", "sample_number"),
    *("thinking_stripped", "reasoning_summary"),
)
# The flag that names each role's field.
FLAGS = {"id": "question", "predicted": "answer", "sample_number": "sample"}
FLAGS |= {role: role for role in DEFAULT_FIELD_NAMES if role != "answer" and hasattr(Fields, role)}

_LATE_ROLES = ("correct", "model", "dataset", "seed", "difficulty", "requested_length", "reasoning")
_CONTAINERS = {"usage", "usagemetadata", "metainfo", "metadata", "settings", "samplingparams", "sampling"}
_CONTAINERS |= {"generationconfig", "generationkwargs", "genkwargs", "params", "parameters", "decoding"}
_CONTAINERS |= {"config", "configs", "request", "extrabody", "reasoning", "timings"}
# Fields that have no role, of which a file may have several. Ids may restart within a "subject".
_GROUP_NAMES = {
    "decoding": "minp repetitionpenalty presencepenalty frequencypenalty setting checkpoint",
    "prompt": "system systemprompt systemmessage promptvariant promptname promptstyle prompttype "
    "prompttemplate template numfewshot nshot nshots shots",
    "subject": "subject subset subtask split topic domain exam contest year",
}
_GROUPS_BY_NAME = {name: group for group, names in _GROUP_NAMES.items() for name in names.split()}
_SAMPLE_TABLE_FIELDS = {"question", "length", "unit", "correct", "source_question"}


@dataclass
class FieldMapping:
    """The roles of one file's fields. A field is a dotted path, or "@role" where the format has the values."""

    file: str
    format: str
    fields: dict[str, str] = field(default_factory=dict)  # by role
    origins: dict[str, Origin] = field(default_factory=dict)  # by role
    # By path: a key of `_GROUP_NAMES`, "usage" for the prompt's and the total token counts, or "unused" for a
    # field without a role that resembles a budget, a token count or a truncation flag.
    groups: dict[str, str] = field(default_factory=dict)
    unit: str | None = None  # of length; None where a field states it
    gold_encoding: str | None = None  # see `cotlen.data.readers.option_letters`

    def has_role(self, *roles: str) -> bool:
        """Whether any of `roles` has a field."""
        return any(role in self.fields for role in roles)

    def get_sample_field(self) -> str:
        """Return the field in which a list means several samples."""
        return next(filter(None, map(self.fields.get, ("response", "reasoning", "length", "tokens"))), "")

    def list_group(self, group: str) -> list[str]:
        return [path for path, name in self.groups.items() if name == group]


class MappingResolver:
    """Fills the roles that `mapping` lacks, from `records` and the user's `flags`."""

    def __init__(self, mapping: FieldMapping, records: Records, flags: Fields) -> None:
        self.mapping, self.records, self.flags = mapping, records, flags
        self.has_role = mapping.has_role
        self.is_exclusive = "@exclusive" in records.keys
        self.is_sample_table = set(records.keys) >= _SAMPLE_TABLE_FIELDS
        self.disabled_roles = {role for role, flag in FLAGS.items() if getattr(flags, flag) == "none"}
        if flags.question:
            self.disabled_roles |= {"text", "row_id"}
        if flags.gold_file:
            self.disabled_roles |= {"gold"}
        if flags.tokens:
            self.disabled_roles |= {"usage"}
        if self.is_sample_table:  # its `setting` already covers these
            self.disabled_roles |= {"temperature", "top_p", "top_k", "max_tokens", "status"}

    def resolve_all_roles(self) -> None:
        """Resolve a file of responses. Raise `FieldError` if several fields could have one role."""
        self._assign_flags()
        separate_roles = (*REQUEST_ROLES, "answer", "predicted", "length")
        self._assign_names(*(role for role in DEFAULT_FIELD_NAMES if role not in separate_roles))
        if not self.has_role(*QUESTION_ROLES):
            self._assign_pattern("text")
        if not self.has_role(*QUESTION_ROLES):
            self._assign_pattern("id")
        has_length = self.flags.length or find_default_fields("length", self.records.paths)
        self._assign_pattern("response", pattern_count=1 if has_length else None)
        if not (has_length or self.has_role("response")):  # every response may be null
            self._assign("response", find_default_fields("response", self.records.field_names), "name")
        self._assign_pattern("reasoning")
        self._assign_answer_roles()
        self.resolve_optional_roles()
        self._assign_length()

    def resolve_optional_roles(self) -> None:
        """Resolve the roles that may first have a value late in a file, such as `error`."""
        self._assign_names(*_LATE_ROLES)
        for role in REQUEST_ROLES:
            # A `usage` object is counted whole, whatever its provider's keys.
            if not (self.has_role("usage") and role in ("tokens", "reasoning_tokens")):
                self._assign_names(role)
                self._assign_pattern(role)
        self._assign_groups()

    def resolve_gold_roles(self) -> None:
        """Resolve a file of gold answers."""
        self._assign_flags()
        self._assign_names(*QUESTION_ROLES, "dataset", "gold")
        self._assign("gold", find_default_fields("answer", self.records.paths), "name")
        self._assign_pattern("gold")
        self._assign_pattern("text")

    def list_free_paths(self) -> list[str]:
        used = {path for role, path in self.mapping.fields.items() if role != "steps"}
        return [path for path in self.records.paths if path not in used]

    def _is_open(self, role: str) -> bool:
        return not self.has_role(role) and role not in self.disabled_roles

    def _assign(self, role: str, paths: list[str], origin: Origin) -> None:
        """Give an open `role` the first of `paths`, if the others have the same values."""
        if not (paths and self._is_open(role)):
            return
        if any(self.records.get_column(path) != self.records.get_column(paths[0]) for path in paths[1:]):
            flag = FLAGS.get({"text": "id", "row_id": "id", "score": "correct"}.get(role, role))
            remedy = f"choose one with --{flag}" if flag else "rename or remove one"
            if origin == "name" or role in ("response", "budget"):
                raise FieldError(f"{' and '.join(paths)} could each be the {flag or role}: {remedy}")
            return
        self.mapping.fields[role], self.mapping.origins[role] = paths[0], origin

    def _find_flag_field(self, flag: str, name: str) -> list[str]:
        """Return the one field that matches `name`, the value of `--flag`, ignoring case and separators."""
        if name in self.records.keys or self.records.has_values(name):
            return [name]
        matches = [path for path in self.records.field_names if normalize_name(path) == normalize_name(name)]
        if len(matches) != 1:
            raise FieldError(f"--{flag} names {name!r}, which is not a field")
        return matches

    def _assign_flags(self) -> None:
        for role, flag in FLAGS.items():
            if (name := getattr(self.flags, flag)) and role != "length" and self._is_open(role):
                self._assign(role, self._find_flag_field(flag, name), "flag")
        for name in sorted(set((self.flags.setting or "").split(",")) - {"", "none", "file"}):
            self.mapping.groups[self._find_flag_field("setting", name)[0]] = "decoding"

    def _list_request_paths(self) -> list[str]:
        """The free fields at the top level, followed by those inside `_CONTAINERS`."""
        paths = self.list_free_paths()
        nested = [path for path in paths if "." in path and normalize_name(path.split(".")[0]) in _CONTAINERS]
        return [path for path in paths if "." not in path] + nested

    def _select_valid(self, role: str, paths: list[str]) -> list[str]:
        """Return the `paths` whose values fit `role`. A budget that varies beats a constant default."""
        response = self.mapping.fields.get("response")
        has_lists = not response or any(map(values.is_sample_list, self.records.sample_cells(response)))
        paths = [path for path in paths if values.fits_role(role, self.records.sample_cells(path), has_lists)]
        return list(filter(self.records.varies, paths)) or paths[:1] if role == "budget" else paths

    def _assign_names(self, *roles: str) -> None:
        """Give each open role of `roles` the format's values, or else the field with a default name."""
        for role in filter(self._is_open, roles):
            key = f"@{role}"
            if key in self.records.keys and (role == "response" or self.records.has_values(key)):
                self._assign(role, [key], "format")
            elif role in REQUEST_ROLES:  # of several fields, the first name at the top level wins
                paths = self._list_request_paths()
                paths = find_default_fields(role, paths) or find_default_fields(role, paths, get_leaf_name)
                self._assign(role, self._select_valid(role, paths)[:1], "name")
            elif not self.is_exclusive:
                names = get_role_names(role)
                paths = [path for path in self.list_free_paths() if normalize_name(path) in names]
                valid_paths = self._select_valid(role, paths)
                if role in ("correct", "requested_length"):  # an invalid value is reported with its line
                    valid_paths = valid_paths or paths
                self._assign(role, find_default_fields(role, valid_paths), "name")

    def _assign_pattern(self, role: str, pattern_count: int | None = None) -> None:
        """Give `role` the one field that fits the first of its name patterns that any field fits."""
        if self.is_sample_table or (self.is_exclusive and role != "budget") or not self._is_open(role):
            return
        reusable_roles = ("predicted", "answer") if self.has_role("gold") else ("predicted",)
        reserved_names = KNOWN_FIELD_NAMES - get_role_names(*reusable_roles)
        free_paths = [path for path in self.list_free_paths() if normalize_name(path) not in reserved_names]
        for pattern in name_patterns.NAME_PATTERNS.get(role, [])[:pattern_count]:
            paths = [path for path in free_paths if name_patterns.matches_pattern(path, pattern)]
            if paths := self._select_inferred(role, self._select_valid(role, paths)):
                self._assign(role, paths, "pattern")
                return

    def _select_inferred(self, role: str, paths: list[str]) -> list[str]:
        """A name pattern is weak evidence, so the values of a text must agree with it."""
        records, response = self.records, self.mapping.fields.get("response", "")
        if role in ("gold", "id"):
            return list(filter(records.holds_short_values, paths))
        if role == "text":
            return [
                x for x in filter(records.holds_prose, paths) if records.varies(x) or len(records.rows) == 1
            ]
        if role == "reasoning":
            return [x for x in filter(records.holds_prose, paths) if not records.is_part_of(x, response)]
        if role != "response":
            return paths
        if not self.has_role(
            "correct", "score", "model"
        ):  # a benchmark's own file has a reference `solution`
            paths = [path for path in paths if normalize_name(path) != "solution"]
        paths = [
            x for x in paths if records.holds_prose(x) or get_leaf_name(x).endswith(("content", "response"))
        ]
        # A raw response contains the parts that were parsed from it.
        return [x for x in paths if all(x == part or records.is_part_of(part, x) for part in paths)][
            :1
        ] or paths

    def _assign_answer_roles(self) -> None:
        """`answer` is the gold answer beside a prediction, or beside a response that has no grade."""
        self._assign_names("predicted")
        paths = [] if self.is_exclusive else find_default_fields("answer", self.list_free_paths())
        has_ungraded_text = self.has_role("response", "reasoning") and not self.has_role("correct")
        is_gold = self._is_open("gold") and (self.has_role("predicted") or has_ungraded_text)
        self._assign("gold" if is_gold else "predicted", paths, "name")
        if not self.has_role("gold", "correct", "score") and not self.flags.gold_file:
            self._assign_pattern("gold", pattern_count=1)
            self._assign_pattern("score")
            if not self.has_role("score"):
                self._assign_pattern("gold")
            if not (self.has_role("gold") or self.is_exclusive):  # an invalid value is reported with its line
                self._assign("score", find_default_fields("score", self.list_free_paths())[:1], "name")

    def _assign_groups(self) -> None:
        groups, tokens = self.mapping.groups, self.mapping.fields.get("tokens")
        for path in self._list_request_paths():
            name = get_leaf_name(path)
            if name in _GROUPS_BY_NAME and (name == "setting" or not self.is_sample_table):
                groups.setdefault(path, _GROUPS_BY_NAME[name])
        used_paths = set(self.mapping.fields.values())
        for path in self.list_free_paths():
            parent, _, key = path.rpartition(".")
            is_sibling = tokens and tokens.rpartition(".")[0] == parent and not self.is_sample_table
            is_read = path.split(".")[0] in used_paths or ("@response" in used_paths and parent)
            if is_sibling and get_usage_kind(key) in ("prompt", "total", "other_input"):
                groups.setdefault(path, "usage")
            elif name_patterns.suggests_token_field(key) and not is_read and self.records.holds_scalars(path):
                groups.setdefault(path, "unused")

    def _assign_length(self) -> None:
        mapping, name = self.mapping, self.flags.length
        has_text = self.has_role("response", "reasoning")
        states_unit = self.has_role("unit") and "length" in self.records.keys
        if name == "tokens" or (has_text and (name in COUNTERS or not (name or states_unit))):
            mapping.unit = name or "steps"
            return
        paths = [] if self.flags.tokens else find_default_fields("length", self.records.paths)
        if name:
            self._assign("length", self._find_flag_field("length", name), "flag")
        elif paths != [mapping.fields.get("tokens")]:
            self._assign("length", paths, "name")
        path = mapping.fields.get("length", "tokens")
        mapping.groups.pop(path, None)
        if not (states_unit and path == "length"):
            units = (unit for unit in ("tokens", "steps") if normalize_name(path) in get_role_names(unit))
            mapping.unit = next(units, path)
