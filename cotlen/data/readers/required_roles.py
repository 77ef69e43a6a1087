"""Refuse a file whose mapping lacks a required role, with the cause."""

from cotlen.data.readers import name_patterns, values
from cotlen.data.readers.fields import KNOWN_FIELD_NAMES, FieldError, normalize_name
from cotlen.data.readers.mapping import QUESTION_ROLES, MappingResolver


def require_roles(resolver: MappingResolver, has_tokenizer: bool) -> None:
    """Raise `FieldError` unless the mapping gives each sample a length, a question and a grade."""
    mapping, records, flags = resolver.mapping, resolver.records, resolver.flags
    has_text = mapping.has_role("response", "reasoning")
    has_count = mapping.has_role("length", "tokens", "usage", "reasoning_tokens") or (
        has_text and has_tokenizer
    )
    if flags.length == "tokens" and not has_count:
        raise FieldError("no field holds a token count: name it with --tokens, or count with --tokenizer")
    cells = records.sample_cells(mapping.get_sample_field())
    has_sample_lists = any(values.is_sample_list(cell) or values.is_list_text(cell) for cell in cells)
    missing = {}
    if not (has_text or has_count):
        missing["response"] = "the response or its length: name it with --response or --length"
    if not (mapping.has_role(*QUESTION_ROLES) or (has_sample_lists and not flags.gold_file)):
        missing["question"] = "the question: name it with --question"
    is_failure = all(
        reason == "error" for reason in records.get_column("@finish_reason")
    )  # which has no grade
    if not (mapping.has_role("gold", "correct", "score") or flags.gold_file or is_failure):
        missing["gold"] = "the gold answer or a grade: name it with --gold or --correct, or give --gold-file"
    elif has_count and not (has_text or mapping.has_role("predicted", "correct", "score")):
        missing["response"] = "the response or the model's answer: name it with --response or --answer"
    if not missing:
        return
    paths = [
        path
        for path in resolver.list_free_paths()
        if name_patterns.holds_samples(records.get_column(path)[0])
    ]
    if paths and len(records.rows) == 1:
        raise FieldError(
            f"the rows are nested under {' and '.join(paths[:5])}: choose one list with --records"
        )
    raise FieldError(
        "no field holds " + "; nor ".join(missing.values()), _suggest_flags(resolver, list(missing))
    )


def _suggest_flags(resolver: MappingResolver, flags: list[str]) -> dict[str, str]:
    """Return a field for each of `flags`, if each has only one field that could be right."""
    records = resolver.records
    paths = [path for path in resolver.list_free_paths() if normalize_name(path) not in KNOWN_FIELD_NAMES]
    questions = [
        path for path in paths if name_patterns.matches_pattern(path, ("q|question|problem|prompt",))
    ]
    paths = [path for path in paths if path not in questions and normalize_name(path) != "solution"]
    texts = list(filter(records.holds_prose, paths))
    candidates = {
        "question": questions,
        "response": [path for path in texts if not name_patterns.is_reference(path)],
        "gold": [path for path in paths if path not in texts and records.holds_short_values(path)],
    }
    is_unique = all(len(candidates[flag]) == 1 for flag in flags) and not resolver.is_exclusive
    return {flag: candidates[flag][0] for flag in flags} if is_unique else {}
