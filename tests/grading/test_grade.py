import itertools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cotlen
from cotlen.errors import CotlenError
from cotlen.grading import checker, compare_answers, extract, get_canonical_key, grade_all

# Invented responses; their grades and step counts are model-labelled.
CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_labelled_cases(case):
    assert cotlen.grade(case["response"], case["gold"], kind=case["kind"]) is case["correct"], case["why"]
    assert cotlen.count_steps(case["response"]) == case["steps"]


EQUIVALENT_SPELLINGS = [
    ("1/2", r"\frac12", "0.50", ".5", r"\dfrac{2}{4}", "5e-1", r"x = \frac{1}{2}", "2^{-1}"),
    (r"\frac{\sqrt2}{2}", r"\frac{1}{\sqrt{2}}", "sqrt(2)/2", r"0.5\sqrt{2}", "√2/2"),
    (r"2\sqrt{2}", r"\sqrt8", r"2\sqrt{2} \text{ cm}"),
    ("x^2+2x+1", "(x+1)^2", "1 + 2x + x^{2}", "y = x^2+2x+1"),
    ("1+2i", "2i + 1", r"1+\sqrt{-4}"),
    (r"1\frac{1}{2}", "1 1/2", "1.5"),
    ("1000", "1,000", r"1\,000", r"1 \times 10^{3}", r"\$1{,}000.00", "1000 dollars", "10^3"),
    ("1", r"(\sqrt2+1)(\sqrt2-1)", r"\sin^2 x+\cos^2 x"),
    ("0", r"\sqrt{8}-2\sqrt{2}", "-0", "0.0"),
    ("1, -2", r"\{-2,1\}", r"x=1 \text{ or } x=-2"),
    (r"1\pm\sqrt{2}", r"1-\sqrt2, 1+\sqrt2"),
    (r"(1,\frac{\pi}{2})", r"\left( 1.0, \pi/2 \right)"),
    (r"\text{East}", "east", r"\textbf{east}"),
    ("2x+y=3", "3=y+2x", "4x+2y-6=0"),
    ("2x+y=4",),
    ("x>2", "2<x"),
    ("x<2",),
    (r"x\le 2",),
    ("1<x<3", "3>x>1"),
    (r"(0,1)\cup(2,3)", r"(2,3) \cup (0,1)"),
    (r"(0,1]\cup(2,3)",),
    ("(0,3)", r"(0,2)\cup(1,3)"),
    (r"\frac{1}{2^{60}}", "2^{-60}"),
    (r"\frac{1}{2^{61}}",),
    (r"\frac{\pi}{10^{70}}",),
    (r"\frac{\pi}{10^{71}}",),
    ("2^{200}+1",),
    ("2^{200}",),
    (r"(1,\frac{1}{2^{60}})",),
    (r"(1,\frac{1}{2^{61}})",),
    ("0.333333",),
    ("1/3", r"0.\overline{3}"),
    ("-7/6", r"-1.1\overline{6}"),
    ("|x+1|",),
    ("x+1",),
    ("listen",),
    ("silent",),
    ("5 ab",),
    ("5", "5 cm", r"5^\text{th}"),
    (r"5 \text{ million}",),
    ("5i", r"5\mathrm{i}"),
]


@pytest.mark.parametrize("spellings", EQUIVALENT_SPELLINGS, ids=lambda spellings: spellings[0])
def test_spellings_of_one_value_share_a_form_and_a_grade(spellings):
    assert len({get_canonical_key(spelling) for spelling in spellings}) == 1
    assert all(cotlen.grade(rf"\boxed{{{spelling}}}", spellings[0]) for spelling in spellings)


@pytest.mark.parametrize("spellings", EQUIVALENT_SPELLINGS, ids=lambda spellings: spellings[0])
def test_extract_answer_gives_equal_values_one_string_that_still_grades(spellings):
    (answer,) = {cotlen.extract_answer(rf"So \boxed{{{spelling}}}.") for spelling in spellings}
    assert get_canonical_key(answer) == get_canonical_key(spellings[0])
    assert cotlen.grade(rf"\boxed{{{answer}}}", spellings[0])


def test_different_values_differ_in_form_and_grade():
    values = [spellings[0] for spellings in EQUIVALENT_SPELLINGS]
    assert len({get_canonical_key(value) for value in values}) == len(values)
    pairs = [(a, b) for a, b in itertools.pairwise(values)]
    assert not any(grade_all([rf"\boxed{{{a}}}" for a, _ in pairs], [b for _, b in pairs]))


@pytest.mark.parametrize(
    ("response", "gold", "correct"),
    [
        ("She pays 9 * 2.\n#### 18", "9 * 2 = 18\n#### 18", True),
        ("#### 3 ways to go on\nNone works.", "3", False),
        ("Final Answer: The final answer is $\\frac{3}{4}$. I hope it is correct.", "0.75", True),
        ('{"reasoning": "Add 3.", "answer": "\\\\frac{1}{4}"}', "1/4", True),
        ('{"reasoning": "Add 3.",\n "answer": 7\n}', "7", True),
        ("<answer>12</answer>", 12, True),
        ("The answer is 16. This answer is correct.", "16", True),
        ("Answer: She has 5 apples left.", "5", True),
        ("The answer is 3.5 hours, since 7 is halved.", "3.5", True),
        ("The answer is not 5.", "5", False),
        ("The answer is 4 or 5.", "5", False),
        (r"\boxed{4} or \boxed{5}", "5", False),
        (r"The roots are $\boxed{4}$ and $\boxed{5}$.", "5, 4", True),
        ("\\boxed{20}. That counts twice. The answer is 10.", "10", True),
        ("\\boxed{20}. The answer is in 2 digits.", "20", True),
        (r"\boxed{7}. Put the answer in \boxed{}.", "7", True),
        ("Try \\boxed{3}.</think>It is \\boxed{4}.", "4", True),
        ("The answer is Thursday.", r"\text{Thursday}", True),
        ("42", 42.0, True),
        ("The answer\u00a0is\u202f4.", "4", True),
        (r"\boxed{35\%}", "0.35", True),
        (r"\boxed{x=3}", "y=3", False),
        (r"\boxed{1+2+3=6}", "6", True),
        (r"\boxed{2x=6}", "x=3", True),
        (r"\boxed{f(x)=2x}", "2x", True),
        (r"\boxed{a=1, b=2}", "(1,2)", True),
        (r"\boxed{(x,y)=(1,2)}", "(1,2)", True),
        (r"\boxed{-2 \le x \le 7}", "[-2,7]", True),
        (r"\boxed{n}", r"\frac{2n}{2}", True),
        (r"\boxed{2x-y+3=0}", "y = 2x + 3", True),
        (r"\boxed{x > 2}", r"x \in (2,\infty)", True),
        (r"\boxed{C}", r"\text{(C)}", True),
        (r"\boxed{\sqrt{-1}}", "i", True),
        (r"\boxed{1/0}", "1", False),
        (None, "1", False),
    ],
)
def test_math_rules(response, gold, correct):
    assert cotlen.grade(response, gold) is correct


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ("ANSWER: J", "J"),
        ("Answer: K", "K"),
        ("The answer is I.", "I"),
        ("Answer: I cannot tell.", None),
        ("Answer: I'm unsure.", None),
        ("The answer is a catalyst.", None),
        ("The answer is A because it is inert.", "A"),
        ("The answer is B, a noble gas.", "B"),
        ("The answer is B, and A is wrong.", "B"),
        ("Answer: C\nAnswer (A) is wrong.", "C"),
        ("Answer: B\nOn reflection the answer is C or D.", None),
        ('Answer("A,C")', None),
        ("**Answer:** (d) the moon", "D"),
        ("So the correct option is **E**.", "E"),
        ("Therefore, option D is the best summary.", "D"),
        ("The correct choice is Option 2: Maria.", "2"),
        ("C. The moon", "C"),
        ("A. is cold\nB. is hot", None),
        ("Answer: B\nSo $\\boxed{12}$ it is.", "B"),
        ("\\boxed{\\textbf{(C)}\\ 12}", "C"),
        ("\\boxed{A}\nThe force is $\\boxed{F = ma}$.", "A"),
        ("The answer is E. coli", "E"),
    ],
)
def test_choice_rules(response, answer):
    assert extract(response, "choice").answer == answer


@given(st.fractions(max_denominator=10**30), st.fractions(max_denominator=10**30))
def test_plain_fractions_compare_exactly(a, b):
    for other in (a, b, a + Fraction(1, 10**40)):
        assert cotlen.grade(rf"\boxed{{\frac{{{a.numerator}}}{{{a.denominator}}}}}", other) == (a == other)


RESPONSE_FRAGMENTS = [
    "\\boxed{",
    "}",
    "{",
    "answer is ",
    "Answer(",
    "<think>",
    "</think>",
    "$",
    "1",
    "A",
    ",",
    "\n",
    '"',
    "²",
]


@given(st.lists(st.sampled_from(RESPONSE_FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_gets_a_grade(response):
    assert cotlen.grade(response, "987654") is False
    assert cotlen.grade(response + "</think>\nAnswer: B", "B", kind="choice") is True


@pytest.mark.parametrize("answer", ["9" * 5000, "{" * 30 + "1" + "}" * 30, "{" * 100_000])
def test_answers_over_the_limits_are_marked_oversized(answer):
    extracted = extract(rf"\boxed{{{answer}}}", "math")
    assert extracted.answer is None and extracted.oversized


def test_an_answer_is_never_executed(tmp_path):
    marker_path = tmp_path / "ran"
    for code in (f"__import__('os').mkdir('{marker_path}')", f"open('{marker_path}','w')"):
        assert not cotlen.grade(rf"\boxed{{{code}}}", "x+1")
        assert not cotlen.grade(rf"\boxed{{\{{{code}, 1\}}}}", "x>1")
    assert not marker_path.exists()


def test_a_timeout_ends_a_computation_and_the_pool_recovers():
    pool = checker.Checker(timeout=1.0)
    assert pool.submit("key", "9^{9^{9^{9}}}").result() == checker.TIMED_OUT
    assert pool.submit("key", "2^{3}").result() == "8"


def test_each_formula_is_evaluated_once_and_not_once_per_pair(monkeypatch):
    """A file can pair each of its answers with thousands of gold answers."""
    answers = [
        "7",
        "x",
        "x>1",
        "2<x<3",
        "4x+y=5",
        r"(6,8)\cup(9,10)",
        "y=x^2",
        r"\sqrt{11}",
        "(12,13)",
        "east",
        "}?",
    ]
    requests, submit_request = set(), checker.submit_request
    monkeypatch.setattr(
        checker, "submit_request", lambda *request: requests.add(request) or submit_request(*request)
    )
    assert not any(compare_answers(a, b) for a, b in itertools.permutations(answers, 2))
    assert 0 < len(requests) <= 2 * len(answers)


def test_grading_works_from_threads():
    with ThreadPoolExecutor(4) as threads:
        grades = threads.map(
            lambda n: cotlen.grade(rf"\boxed{{\sqrt{{{4 * n}}}}}", r"2\sqrt{7}"), range(5, 9)
        )
    assert list(grades) == [False, False, True, False]


def test_a_script_needs_no_main_guard_and_loads_nothing_heavy(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, cotlen\n"
        "print(cotlen.grade(r'\\boxed{x+x}', '2x'), {'torch', 'sympy', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "True set()\n"


@pytest.mark.parametrize(
    ("gold", "kind"), [("1", "code"), (None, "math"), (" ", "math"), ("Paris", "choice")]
)
def test_a_bad_gold_answer_or_kind_is_an_error(gold, kind):
    with pytest.raises(CotlenError):
        cotlen.grade("Answer: 1", gold, kind=kind)


def test_every_math500_reference_solution_is_accepted(shared_data):
    rows = [json.loads(line) for line in (shared_data / "math500/test.jsonl").read_text().splitlines()]
    grades = grade_all([row["solution"] for row in rows], [row["answer"] for row in rows])
    assert len(rows) == 500
    assert [row["answer"] for row, is_correct in zip(rows, grades, strict=True) if not is_correct] == []
