import json
import re

import numpy as np
import pytest

from cotlen.errors import CotlenError
from cotlen.theory.explorer import render_explorer


def test_page_holds_equation_2_for_every_position_of_the_sliders():
    page = render_explorer(M=[2, 6], T=[8, 24], C=[80], start=(6, 24, 80))
    views = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])["views"]
    assert [view["figures"]["length"] for view in views] == ["11.52", "22.94", "3.84", "7.65"]
    x, y = np.array([point.split(",") for point in views[-1]["curve"].split()], dtype=float).T
    N = 512 ** (x / 1000)
    accuracy = (0.7 * np.maximum(1 - 4 / N, 0)) ** N
    np.testing.assert_allclose(y / 1000, accuracy / accuracy.max(), atol=0.015)
    assert "http" not in page


@pytest.mark.parametrize(
    ("change", "message"), [({"start": (5, 24, 80)}, "sliders can reach"), ({"C": [80, 1e9]}, "N\\* < 512")]
)
def test_sliders_that_exceed_the_plot_are_rejected(change, message):
    with pytest.raises(CotlenError, match=message):
        render_explorer(**{"M": [6], "T": [24], "C": [80], "start": (6, 24, 80), **change})
