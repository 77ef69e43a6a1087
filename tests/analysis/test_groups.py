import polars as pl
import pytest

import cotlen
from cotlen.errors import CotlenError
from cotlen.stats.calibration import simulate


def analyze_groups(source, **options):
    return cotlen.analyze(source, **options).models[0]["by"]["groups"]


def build_records(field, values):
    return [
        {"question_id": index, "tokens": 10 * (index + 1), "correct": index % 2 == 0, field: value}
        for index, value in enumerate(values)
    ]


def test_each_value_has_its_own_accuracy_and_shape():
    parts = [
        simulate(scenario, questions=100).with_columns(
            model=pl.lit("m"), question=pl.col("question") + offset, area=pl.lit(scenario)
        )
        for scenario, offset in (("falling", 0), ("rising", 100))
    ]
    groups = analyze_groups(pl.concat(parts), by="area")
    assert [group["shape"] for group in groups] == ["falling", "rising"]
    assert [group["accuracy"] for group in groups] == pytest.approx(
        [part["correct"].mean() for part in parts]
    )


def test_values_are_in_natural_order_with_the_missing_last():
    groups = analyze_groups(build_records("shard", ["s10", None, "s9", "s9"]), by="shard")
    assert [(group["value"], group["mean_tokens"], group["accuracy"]) for group in groups] == [
        ("s9", 35, 0.5),
        ("s10", 10, 1),
        (None, 20, 0),
    ]


@pytest.mark.parametrize(
    ("field", "by", "options"),
    [
        ("level", "level", {}),
        ("temperature", "temperature", {}),
        ("subject", "subject", {}),
        ("task", "task", {}),
        ("thinking_budget", "thinking_budget", {}),
        ("Num Shots", "num_shots", {}),
        ("tier", "tier", {"difficulty": "tier"}),
        ("exam", "exam", {"dataset": "exam"}),
    ],
)
def test_a_field_is_found_under_its_name_in_the_source(field, by, options):
    groups = analyze_groups(build_records(field, [100, 20, 100]), by=by, **options)
    assert [(group["value"], group["samples"]) for group in groups] == [("20", 1), ("100", 2)]


def test_efforts_are_in_the_order_of_their_mean_lengths():
    groups = analyze_groups(build_records("effort", ["low", "medium", "high"]), by="effort")
    assert [group["value"] for group in groups] == ["low", "medium", "high"]


@pytest.mark.parametrize(
    ("by", "message"), [("topic", "no field 'topic'.*shard"), ("task", "no field"), ("shard", "201 values")]
)
def test_an_unusable_field_is_refused(by, message):
    with pytest.raises(CotlenError, match=message):
        cotlen.analyze(build_records("shard", range(201)), by=by)
