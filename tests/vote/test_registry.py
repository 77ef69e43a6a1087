import json
import re
from base64 import b64decode

import numpy as np
import polars as pl

import cotlen
from cotlen.plots.report import plot_vote_gains
from cotlen.stats.calibration import simulate
from cotlen.vote import rules
from cotlen.vote.ballots import Ballots
from cotlen.vote.learned import LengthWeights, compute_features
from cotlen.vote.registry import VOTES, Vote


def apply_longest(ballots):
    return ballots.score_winners(rules.find_first_maximum(ballots.lengths, ballots.answers >= 0))


def test_a_registered_vote_appears_in_the_json_and_the_report(monkeypatch, tmp_path):
    monkeypatch.setitem(VOTES, "longest", Vote("longest response", apply_longest))
    # Only the longest of each question's five samples is correct, and the other four agree.
    index = np.arange(300)
    correct = index % 5 == 4
    columns = {
        "question": index // 5,
        "length": 1 + index % 5,
        "answer": correct.astype(int),
        "correct": correct,
    }
    analysis = cotlen.analyze(pl.DataFrame(columns))
    result = json.loads(analysis.to_json())
    curves = result["models"][0]["votes"]["curves"]
    assert curves["longest"][-1]["accuracy"]["estimate"] == 1
    assert curves["majority"][-1]["accuracy"]["estimate"] == 0
    assert result["held_out_votes"]["longest"]["interval"][0] > 0.5

    analysis.save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<td>longest response</td>" in page
    figures = [b64decode(data).decode() for data in re.findall(r'base64,([^"]+)', page)]
    assert sum("longest response" in figure for figure in figures) == 2


def test_the_learned_vote_scores_each_fold_with_the_weights_of_the_other():
    # Two identical ballots, one per fold, in which the short sample is correct and the long one is not.
    answers = np.array([[0, 1], [0, 1]])
    lengths = np.array([[1.0, 9.0], [1.0, 9.0]])
    ballots = Ballots(
        answers=answers,
        lengths=lengths,
        logprobs=None,
        features=compute_features(answers, lengths, np.zeros((2, 2)), 0),
        correct=answers == 0,
        fold=np.array([0, 1]),
        fold_weights=[LengthWeights(length=-1), LengthWeights(length=1)],
        group_width=2,
        trial_count=1,
        rng=np.random.default_rng(0),
    )
    outcome = VOTES["length_weighted"].apply(ballots)
    assert outcome.correct.tolist() == [False, True]
    assert outcome.selection_correct.tolist() == [True, True]
    assert outcome.length_spent.tolist() == [10, 10]


def test_the_legend_stays_above_the_axes_when_votes_are_added(monkeypatch):
    for index in range(5):
        monkeypatch.setitem(VOTES, f"vote_{index}", Vote(f"vote {index}", apply_longest))
    (model,) = cotlen.analyze(simulate("rising", questions=20, samples=3)).models
    fig = plot_vote_gains(model["votes"]["curves"])
    fig.draw_without_rendering()
    assert fig.legends[0].get_window_extent().y0 >= fig.axes[0].get_window_extent().y1
