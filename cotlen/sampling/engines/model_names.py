"""Whether the model that a server reports is the one that was requested."""

import re

_DEFAULT_REVISION = re.compile(r"(@main|:latest)$")  # appended by `transformers serve` and Ollama
_FULL_DATE = r"[-@]20\d\d-?(0[1-9]|1[0-2])-?[0-3]\d"


def is_same_model(requested: str, served: str) -> bool:
    """Accept the same name, with or without its namespace, or a dated snapshot of the requested alias."""
    requested_namespace, requested_name = _split_name(requested)
    served_namespace, served_name = _split_name(served)
    if requested_namespace and served_namespace and requested_namespace != served_namespace:
        return False
    alias = requested_name.removesuffix("-latest")
    # Four digits date a hosted alias (gpt-4-0613), but name other weights elsewhere (DeepSeek-R1-0528).
    is_hosted_alias = alias != requested_name or re.match(r"gpt-\d", alias)
    date = rf"{_FULL_DATE}|-\d{{4}}" if is_hosted_alias else _FULL_DATE
    return served_name == requested_name or bool(re.fullmatch(f"{re.escape(alias)}({date})", served_name))


def _split_name(model: str) -> tuple[str, str]:
    namespace, _, name = _DEFAULT_REVISION.sub("", model.lower()).rstrip("/").rpartition("/")
    return namespace, name
