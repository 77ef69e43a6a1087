"""Comparison within each type of gold answer. All answers are invented, and their grades are model-labelled."""

import random
from datetime import date, timedelta

import pytest

import cotlen
from cotlen.grading import compare_answers, get_canonical_key

# Each row is a gold answer, the answers that equal it, and the answers that differ from it.
NUMBERS = [
    (
        "12",
        [r"12 \text{ (at } x=3)", r"12 \text{ when } n = 4", r"\text{Maximum: } 12", "12th day"],
        ["13 (at x=12)"],
    ),
    (
        "12",
        [r"\approx 12", r"x \approx 12", r"12 \text{ for all } x"],
        [r"12 \text{ (or } 13)", "x + y = 12"],
    ),
    (
        "12",
        [],
        [r"12 \text{ for } n \text{ even, } 15 \text{ otherwise}", "12 when x=3, 15 when x=4", "12, 12"],
    ),
    ("41.86", [r"\frac{293}{7}", "41.857", r"41\frac{6}{7}"], ["41.9", "42", "41.85", r"\frac{292}{7}"]),
    ("3.14", [r"\pi"], ["3.1", "3.146"]),
    (r"8.33\%", [r"\frac{1}{12}", r"8\frac{1}{3}\%"], [r"\frac{1}{13}"]),
    ("0.33", [r"\frac{1}{3} \approx 0.33"], [r"\frac{1}{3}"]),  # too few digits to tell rounding from chance
    ("0.375", [], ["0.3751"]),
    (r"\frac{2}{3}", ["2:3"], ["0.667"]),
    (r"\sqrt{5} \approx 2.24", [r"\sqrt{5}", "2.24"], ["2.2", r"\frac{56}{25} \approx 2.2"]),
    (r"135^\circ", [r"\frac{3\pi}{4}"], [r"\frac{\pi}{4}", r"135\pi"]),
    (r"\frac{\pi}{3}", [r"60^\circ"], ["60"]),
    ("1a", ["1A_{16}"], ["1B_{16}"]),
    ("3000", ["2 * 1,500 = 3,000", "$3,000/year", "1,000 + (2 * 1,000) = 3,000"], ["3, 000, 1"]),
    (r"\text{The least value is } 7", ["7"], ["8"]),
]
EXPRESSIONS = [
    (r"\frac{3}{2} m", [r"\frac{3m}{2}", "1.5m"], [r"\frac{3}{2}"]),
    (r"\frac{1}{3} s h", [r"\frac{hs}{3}"], [r"\frac{s}{3}", r"\frac{1}{3}"]),
    (r"\frac{1}{2} g", [r"\frac{g}{2}"], ["0.5"]),
    (r"\frac{t}{4}", [r"\frac{1}{4}t", r"\frac14 t"], [r"\frac14"]),
    (r"\frac{5}{4}", [], [r"\frac{5}{4}k +", r"\frac{5}{4}h"]),
    ("8m^2", ["8 m^2"], ["8"]),
    (r"3\sqrt{2}", [r"3\sqrt{2} cm", r"\sqrt{18} \text{ square units}"], [r"3\sqrt{2} x"]),
    (r"S_{\max}=2a+1", ["1+2a", "S = 2a+1", r"S_{\text{max}} = 2a + 1"], ["T = 2a+1", "2a"]),
    (r"d_{\text{min}} = \frac{n}{2}", ["n/2"], ["d/2"]),
    ("a_1 = 3", ["a_{1} = 3"], ["a_2 = 3"]),
    (
        "h(u)=3u+1",
        ["h(v) = 1+3v", r"h(u) = 3u+1 \quad \forall u \in \mathbb{R}"],
        ["h(v) = 3u+1", "h(v) = 3v"],
    ),
    ("f(x)=x", [r"f(x) = x, \text{ for every real } x"], [r"f(x)=x \text{ for all } x \text{ and } f(x)=-x"]),
    ("f(x)=x+c", [r"f(x) = x + k \text{ for some constant } k", "y = x + c"], ["f(x) = kx"]),
    (r"2^n \text{ for } n \ge 2", ["2^n"], [r"2^n \text{ for } n \ge 3"]),
    (r"\frac{\pi}{4} + k\pi (k∈Z)", [r"n\pi + \frac{\pi}{4}, n \in \mathbb{Z}"], [r"\frac{\pi}{4} + 2k\pi"]),
    (r"\lceil \frac{n}{2} \rceil", [r"\lfloor \frac{n+1}{2} \rfloor"], [r"\lceil \frac{n}{3} \rceil"]),
    ("2n+1", [], ["2k+1"]),
    ("x - y + 2 = 0", ["y = x + 2", "x + 2"], ["0", "y = x - 2"]),
    (r"\\frac{\\alpha}{2}", ["α/2"], ["β/2"]),
    ("2<sup>x</sup>＋1", ["2^x+1"], ["2x+1"]),
    ("c < a < b", ["b > a > c"], ["a < c < b"]),
]
SETS = [
    (
        "7, 2",
        ["2, 7", r"\{2, 7\}", "x = 2 or x = 7", "x_1 = 2, x_2 = 7", "2 and 7"],
        ["2", "2, 7, 7", "[2, 7]"],
    ),
    (r"\{1, 2, 3\}", ["3, 1, 2"], ["(1, 2, 3)", "1, 2"]),
    ("-1, 0, 4", ["4, -1, 0"], ["4, 1, 0"]),
    ("1,000, 2,000", ["2000, 1000"], []),
    ("(1, 2), (3, 4)", ["(3,4); (1,2)", "(x, y) = (3, 4) or (x, y) = (1, 2)"], ["(2, 1), (4, 3)"]),
    (r"(\pm 1, 0)", ["(-1, 0), (1, 0)"], ["(1, 0)"]),
    (r"x = \pm 2, 0", [r"\{0, 2, -2\}"], ["0, 2"]),
    (r"\{t \mid 2 \le t < 9\}", ["[2, 9)", r"2 \leq t < 9"], ["(2, 9)", "[2, 9]", "2, 9"]),
    (r"\{x \in \mathbb{R} : x > 3\}", [r"(3, \infty)", "x > 3"], [r"[3, \infty)", "3"]),
    (
        r"\left\{ x \,\middle|\, x < 0 \text{ or } x \geq 2 \right\}",
        [r"(-\infty, 0) \cup [2, \infty)"],
        ["(0, 2]"],
    ),
    (r"{x|x>1且x≠4}", [r"(1, 4) \cup (4, +\infty)"], [r"(1, \infty)"]),
    (r"[0, 5]", [r"\{y : 0 \le y \le 5\}", r"y \in [0, 5]"], [r"\{y \in \mathbb{Z} \mid 0 \le y \le 5\}"]),
    (r"m \geq 3 \text{ or } m = 0", [r"\{0\} \cup [3, \infty)"], [r"[3, \infty)", r"[0, \infty)"]),
    (r"x \neq 2", [r"\mathbb{R} \setminus \{2\}", r"(-\infty, 2) \cup (2, \infty)"], ["2"]),
    (r"(-\infty, \infty)", [r"\mathbb{R}", r"\text{all real numbers}"], [r"\mathbb{Z}"]),
    (r"0 < a < \frac{1}{e}", [r"(0, e^{-1})"], ["(0, e)"]),
    ("(0, 1]", [r"0 < f(x) \le 1"], ["0 < f(x) < 1"]),
    ("x > 2", ["2 < x"], ["y > 2", "x > 2 and x < 9", "x^2 > 4"]),
]
SEQUENCES = [
    ("0, 0, 1", ["0,0,1", "(0, 0, 1)", "[0, 0, 1]"], ["1, 0, 0", "0, 1", "0, 1, 1", r"\{1, 0, 0\}"]),
    ("3, 1, 2", ["3,1,2"], ["1, 2, 3", "2, 3, 1"]),
    ("1, 2, 3", [], ["2, 1, 3"]),
    ("A, C, B", ["a, c, b", "(A), (C), (B)", "A, C and B"], ["A, B, C", "A, C"]),
    ("true, false", ["True, False"], ["false, true"]),
    ("AC, B, AD", [], ["AD, B, AC", "CA, B, AD"]),
    ("4 1 3", [], ["1 4 3", "8", "12"]),
    ("B D A", [], ["A B D"]),
    ("1:2:3", [], ["1:3:2"]),
    ("(4, 9)", ["x = 4, y = 9", "y = 9, x = 4", "4, 9"], ["x = 9, y = 4", "y = 4, x = 9", "[4, 9]"]),
    ("p = 4, q = 9", ["q = 9, p = 4", "(q, p) = (9, 4)", "(4, 9)"], ["p = 9, q = 4", "9, 4"]),
    (r"\begin{pmatrix} 1 \\ 0 \\ 2 \end{pmatrix}", ["(1, 0, 2)", r"\langle 1, 0, 2 \rangle"], ["(2, 0, 1)"]),
    (r"\begin{pmatrix} 1 & 0 \\ 2 & 3 \end{pmatrix}", [], ["(1, 0, 2, 3)"]),
    ("2 cm, 5 kg", ["2, 5"], ["2 kg, 5 cm"]),
]
TIMES = [
    ("7:00", ["07:00", "7:00:00", "7 o'clock", r"7:00 \text{ a.m.}"], ["6:00", "7", "7:01"]),
    ("2:30 PM", ["14:30", "2:30pm", "2:30"], ["2:30 AM", "1:15 PM", "02:30"]),
    ("2:10", [], ["1:05", "3:15", r"\frac{1}{5}", "0.2"]),
    ("12:00 am", ["00:00", "midnight"], ["noon", "12:00 pm"]),
    ("01:20:30", ["1:20:30"], ["01:30:20", "01:20"]),
    ("9:16", [r"\frac{9}{16}"], ["18:32"]),  # a ratio in lowest terms
    ("same_day, 23:05:00", ["same day, 23:05"], ["next_day, 23:05:00", "23:05:00"]),
]
DATES = [
    ("2029-06-12", ["06/12/2029", "June 12, 2029", "12th of June 2029", "2029/6/12"], ["2029-12-06", "2011"]),
    ("03/06/2028", ["3/6/2028", "Mar. 6, 2028"], ["01/02/2028", "06/03/2028", "03/06/2029"]),
    ("25.12.2027", ["25/12/2027", "2027-12-25"], ["24.12.2027"]),
    ("February 29", ["29 Feb"], ["February 28", "29"]),
    ("04/08/30", [], ["07/14/30"]),
    ("2030-05", [], ["2031-06", "2025"]),
    ("1990-1995", ["1990 - 1995", "1990–1995"], ["1991-1996", "-5"]),
    ("3-1", [], ["4-2", "2"]),
    ("2030-01-02 10:00", [], ["2030-02-01 10:00"]),
]
TEXTS = [
    ("nova scotia", ["Nova_Scotia", r"\text{Nova Scotia}"], ["scotia nova"]),
    ("The Red Fox", ["red fox"], ["red"]),
    ("Cat and Mouse", ["cat and mouse"], ["mouse and cat"]),
    ("room 1 2", [], ["room 12"]),
]


@pytest.mark.parametrize(
    ("gold", "answer", "expected"),
    [
        (gold, answer, expected)
        for gold, equal, different in NUMBERS + EXPRESSIONS + SETS + SEQUENCES + TIMES + DATES + TEXTS
        for expected, answers in ((True, equal), (False, different))
        for answer in answers
    ],
)
def test_an_answer_is_compared_within_the_type_of_the_gold_answer(gold, answer, expected):
    assert cotlen.grade(rf"\boxed{{{answer}}}", gold) is expected


def test_dates_and_times_are_equal_only_to_themselves():
    rng = random.Random(0)
    for _ in range(300):
        first, second = (date(2030, 1, 1) + timedelta(rng.randrange(40)) for _ in range(2))
        formats = rng.choices(["%Y-%m-%d", "%m/%d/%Y", "%d.%m.%Y", "%B %d, %Y", "%d %b %Y"], k=2)
        assert compare_answers(first.strftime(formats[0]), second.strftime(formats[1])) is (first == second)
        times = [f"{rng.randint(1, 6)}:{rng.randrange(0, 60, 10):02}" for _ in range(2)]
        assert compare_answers(*times) is (times[0] == times[1])


@pytest.mark.parametrize(
    ("first", "second"),
    [("0,1,1", "1,1,0"), ("8:00", "9:00"), ("2031-05-19", "2031-03-21"), ("a=1, b=2", "a=2, b=1")],
)
def test_different_answers_vote_apart_and_keep_their_value(first, second):
    answers = [cotlen.extract_answer(f"The answer is: {answer}") for answer in (first, second)]
    assert get_canonical_key(answers[0]) != get_canonical_key(answers[1])
    assert list(map(get_canonical_key, answers)) == [get_canonical_key(first), get_canonical_key(second)]


@pytest.mark.parametrize(
    ("response", "gold"),
    [
        ("**Problem 1:** The side is 6.\n\n**Problem 2:** The area is 36.\n\nThe answer is: 36", "36"),
        ("Two parts.\n\n### Question 1\nSo \\boxed{4}.\n\n### Question 2\nSo \\boxed{9}.", "9"),
        ("Q1: The answer is 2.\nQ2: The answer is 5.\nQ3: The answer is 7.", "7"),
        ("Question 1: x is 2. Question 2: Then y = 2 * 3 = 6. The answer is 6.", "6"),
        ("The answer is 4.\n\nQuestion 1: Add 2 and 3.\nThe answer is 5.\n\nQuestion 2: Add 1.\n6", "4"),
        ("Thus,\n\na + b = 12 + 5 = 17", "17"),
        ("So we get\nx + y = 31.", "31"),
        ("Hence:\n\\[ m + n = 9 + 4 = 13. \\]", "13"),
        ("Consequently\n\n$m + n = 302$.", "302"),
        ("Therefore\n\ny = 2x + 1.", "y=2x+1"),
        ("No rule applies.\nFinal answer: Unknown.", "unknown"),
        ("So the answer is unknown.", "unknown"),
        ("At first the answer is 5.\nThe answer is: cannot be determined", "cannot be determined"),
        ("The answer is: right", "right"),
        ("The answer is: not enough information", "Not enough information"),
        ("**Answer:** the old man and the sea", "The Old Man and the Sea"),
        ("The answer is: To Have and Have Not\n\nI hope that helps!", "To Have and Have Not"),
        ("The answer is Bread or Rice Pudding.", "Bread or Rice Pudding"),
        ("The answer is: previous_day, 22:40:00", "previous_day, 22:40:00"),
        ("Answer: Tuesday, 9:30 am", "Tuesday, 09:30"),
        ("Answer: blue, 3, red, 4", "blue, 3, red, 4"),
        ("The answer is March 3, 2031.", "2031-03-03"),
        ("So the permit expires on 2031-03-21.", "03/21/2031"),
        ("So the train leaves at 4:20 pm.", "16:20"),
        ("So the chance is 5∕12.", "5/12"),
        ("The ratio is ⁷⁄₉.", "7/9"),
        ("The share is ¾.", "0.75"),
        ("The answer is $60, not $100.", "60"),
        ("We get 42.", "42"),
        ("So the tank is full after 3 hours.", "3"),
        ("The pens cost 16 * 4 = 64.\nSo he pays $64 for 16 pens.", "64"),
        ("So he pays **$64** for 16 pens.", "64"),
        ('{"answer": "The population of the town is 12,000."}', "12000"),
        ('{"answer": "Pens cost 3 * $5 = $15. So, in all, she spent $15 + $2 = $17 today."}', "17"),
        ("Therefore the sum is 3 + 4i.", "3+4i"),
    ],
)
def test_a_stated_answer_is_extracted_whole(response, gold):
    assert cotlen.grade(response, gold)


@pytest.mark.parametrize(
    "response",
    [
        "The fare is $4, so 6 rides cost $24.",
        "So 5 pumps can fill 70 tanks in 4 hours.",
        "8 crates hold 96 bottles.",
        "He needs 4 buses for the 130 pupils.",
        "He had $90 at first, so he has $15 left.",
        "Thus the width is 3 and the height is 8.",
        "The answer is 4 apples or maybe 5 apples.",
        "Answer: 3 tickets cost $60.",
        "I gave up on the last 2 cases.",
        "I only had time for 6 checks.",
        "We looked at 9 candidates without success.",
        "The search stopped after trying 12 values.",
        "My list has reached 14 entries so far.",
        "Next we compute:\n\\[ 3 + 4 = 7 \\]",
        "8 * 3 = 24\n24 + 6 = 30",
        "So the value is 2^10 in all.",
    ],
)
def test_no_number_is_picked_from_unmarked_numbers_or_from_a_remark(response):
    assert not any(cotlen.grading.grade_all([response] * 131, range(131)))
