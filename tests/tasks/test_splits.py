import numpy as np
import pytest

from cotlen.errors import CotlenError
from cotlen.tasks import Arithmetic
from cotlen.tasks.splits import get_held_out_questions
from cotlen.training.batches import sample_examples
from cotlen.training.settings import Run


def to_tuple_set(rows):
    return set(map(tuple, rows.tolist()))


def test_training_sees_most_small_questions_and_none_that_is_held_out():
    task = Arithmetic(2, 2, 1)  # 2,000 questions in all
    trained = to_tuple_set(sample_examples(Run(task), np.random.default_rng(0), 20_000)[0][:, :5])
    test, validation = (
        to_tuple_set(get_held_out_questions(task, 2, 150, split)) for split in ("test", "validation")
    )
    assert 1500 < len(trained) < 1700
    assert len(test) == len(validation) == 150
    assert not trained & test
    assert not trained & validation
    assert not test & validation


def test_a_larger_count_extends_the_held_out_questions():
    assert (
        get_held_out_questions(Arithmetic(), 9, 900)[:50] == get_held_out_questions(Arithmetic(), 9, 50)
    ).all()


def test_asking_for_more_than_exist_is_an_error():
    with pytest.raises(CotlenError, match=r"has only \d+ test questions"):
        get_held_out_questions(Arithmetic(), 1, 100)
