import json
from collections import defaultdict
from collections.abc import Sequence
from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import polars as pl
import pytest

import cotlen
from cotlen.analysis import Analysis, analyze
from cotlen.analysis.confounds import simulate_log
from cotlen.analysis.schema import AnalysisResult
from cotlen.stats.calibration import simulate


def validate_value(value, annotation, seen_keys):
    """Assert that `value` has the type `annotation`, and add each TypedDict's keys to `seen_keys`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if is_typeddict(annotation):
        hints = get_type_hints(annotation)
        assert annotation.__required_keys__ <= value.keys() <= hints.keys(), annotation
        seen_keys[annotation] |= value.keys()
        for key, item in value.items():
            validate_value(item, hints[key], seen_keys)
    elif origin in (Union, UnionType):  # every union in the schema is `X | None`
        if value is not None:
            validate_value(value, arguments[0], seen_keys)
    elif origin in (list, Sequence, dict):
        assert isinstance(value, dict if origin is dict else list)
        for item in value.values() if origin is dict else value:
            validate_value(item, arguments[-1], seen_keys)
    elif origin is Literal:
        assert value in arguments
    else:
        assert type(value) in ((int, float) if annotation is float else (annotation,))


def build_sources():
    peak = simulate("round peak at 9", questions=150, samples=12)
    yield peak.head(1)
    yield peak.head(240).with_columns(model=pl.format("step-{}", pl.col("length") % 2))
    yield peak.with_columns(requested_length="length")
    yield peak.with_columns(budget=100 * pl.col("length"))
    yield simulate("falling", samples=12)
    yield simulate_log("mixed settings").with_columns(gold=pl.lit("9"))  # grading fails
    yield simulate_log("request null, truncated")


def test_the_json_has_exactly_the_declared_keys_and_types():
    seen_keys = defaultdict(set)
    for source in build_sources():
        validate_value(json.loads(cotlen.analyze(source, by="model").to_json()), AnalysisResult, seen_keys)
    unseen_keys = {schema: get_type_hints(schema).keys() - keys for schema, keys in seen_keys.items()}
    assert not {schema: keys for schema, keys in unseen_keys.items() if keys}


@pytest.mark.parametrize("change", [{"extra": 1}, {"seed": "0"}, {"models": [{}]}])
def test_validation_rejects_other_keys_and_types(change):
    result = {"models": [], "comparison": None, "held_out_votes": {}, "notes": [], "seed": 0}
    result |= {"field_mappings": [], "frontier": None, "provenance": {"version": "1", "inputs": []}}
    validate_value(result, AnalysisResult, defaultdict(set))
    with pytest.raises(AssertionError):
        validate_value(result | change, AnalysisResult, defaultdict(set))


def test_the_package_exports_analyze_and_its_result_type():
    assert analyze is cotlen.analyze
    assert isinstance(analyze(simulate("rising", questions=1)), Analysis)
