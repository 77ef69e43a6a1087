"""Series can be told apart and keep their styles between panels, and a figure shows nothing impossible."""

from io import BytesIO
from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from cotlen import peaks
from cotlen.plots import (
    assign_series_styles,
    create_figure,
    get_ordered_styles,
    plot_accuracy_by_difficulty,
    plot_against_difficulty,
    plot_with_interval,
)
from cotlen.plots.curves import draw_length_curve
from cotlen.stats.estimates import Estimate, GridOutcomes


def assert_distinct(styles, min_distance):
    for first, second in combinations(styles, 2):
        assert first["marker"] != second["marker"]
        assert np.linalg.norm(np.subtract(to_rgb(first["color"]), to_rgb(second["color"]))) > min_distance


@pytest.mark.parametrize(("count", "min_distance"), [(2, 0.5), (3, 0.4), (5, 0.4), (7, 0.2), (10, 0.15)])
def test_ordered_styles_differ_in_color_and_marker(count, min_distance):
    assert_distinct(get_ordered_styles(count), min_distance)


def test_a_repeated_name_has_one_style():
    assert assign_series_styles(["b", "a", "b"]) == dict(zip("ba", get_ordered_styles(2), strict=True))


def test_a_model_keeps_its_style_in_a_panel_with_other_models():
    _, axes = create_figure(2)
    estimate = Estimate(np.ones(2), np.ones(2), np.ones(2))
    for ax, names in zip(axes, ["abc", "dae"], strict=True):
        plot_against_difficulty(
            ax, np.array([1, 2]), dict.fromkeys(names, estimate), "N", 0, 2, assign_series_styles("abcde")
        )
    left, right = (
        {line.get_label(): {"color": line.get_color(), "marker": line.get_marker()} for line in ax.lines}
        for ax in axes
    )
    assert left["a"] == right["a"]
    assert_distinct((left | right).values(), 0.3)


def get_band_range(ax):
    heights = np.concatenate([path.vertices[:, 1] for band in ax.collections for path in band.get_paths()])
    return heights.min(), heights.max()


def test_a_band_stays_within_the_range_of_its_quantity():
    _, (accuracy_ax, gain_ax) = create_figure(2)
    entry = {"estimate": 0.5, "interval": [-0.2, 1.3]}
    draw_length_curve(accuracy_ax, [{"length": n, "pooled": entry, "within": entry} for n in (1, 2)])
    plot_with_interval(gain_ax, [1, 2], [0, 5], [-3, 2], [3, 120], bounds=(-100, 100))
    assert (get_band_range(accuracy_ax), get_band_range(gain_ax)) == ((0, 1), (-3, 100))


def test_a_pdf_has_no_type_3_font():
    fig, ax = create_figure()
    ax.set_xlabel("Length $N^*$")
    fig.savefig(pdf := BytesIO(), format="pdf")
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()


def test_the_best_step_size_need_not_be_the_smallest_of_its_length():
    accuracy = np.array([0.1, 0.3, 0.9, 0.5])  # step sizes 2 and 3 both give 2 steps
    values = np.broadcast_to(accuracy[:, None], (2, 1, 4, 5))
    outcomes = GridOutcomes(values, np.array([4]), np.arange(1, 5), np.array([[4, 2, 2, 1]]))
    rings = [
        plot_accuracy_by_difficulty(outcomes, axis).axes[0].collections[-1] for axis in ("step", "length")
    ]
    np.testing.assert_allclose([ring.get_offsets()[0] for ring in rings], [[3, 0.9], [1, 0.5]])
    assert 2 ** peaks.estimate_log_length_at_best_step(outcomes).value == 2
