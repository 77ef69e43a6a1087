"""The API page, checked without building the book."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

PAGE = (Path(__file__).parents[2] / "book/manual/api.md").read_text(encoding="utf-8")
DIRECTIVES = re.findall(r"\.\. auto\w+:: ([\w.]+).*(?:\n +:members: (.*))?", PAGE)


@pytest.mark.parametrize(("name", "members"), DIRECTIVES, ids=[name for name, _ in DIRECTIVES])
def test_documented_name_exists(name, members):
    target = resolve_name(name)
    for member in re.findall(r"\w+", members):
        assert hasattr(target, member) or member in target.__dataclass_fields__


def test_every_call_in_task_table_has_a_reference_entry():
    documented = {name.rpartition(".")[2] for name, _ in DIRECTIVES}
    documented.update(re.findall(r"\w+", " ".join(members for _, members in DIRECTIVES)))
    documented.update(resolve_name("cotlen.vote").__all__)
    call_column = " ".join(line.split("|")[2] for line in PAGE.splitlines() if line.startswith("|"))
    calls = {name.rpartition(".")[2] for name in re.findall(r"`([\w.]+)[(`]", call_column)}
    assert "optimal_length" in calls
    assert calls - documented == set()
