"""Extraction rules, by kind of fault. All responses are invented, and their answers are model-labelled."""

import json
import time
from pathlib import Path

import pytest

import cotlen
from cotlen.errors import CotlenError
from cotlen.grading import extract

FAULTS = [
    json.loads(line)
    for name in ("faults.jsonl", "typed_faults.jsonl")
    for line in Path(__file__).with_name(name).read_bytes().splitlines()
]


@pytest.mark.parametrize("case", FAULTS, ids=lambda case: case["kind_of_fault"])
def test_labelled_faults(case):
    assert cotlen.grade(case["response"], case["gold"], kind=case["kind"]) is case["correct"]


@pytest.mark.parametrize(
    "token",
    [
        *[
            "</s>",
            "<eos>",
            "<|eot_id|>",
            "<end_of_turn>",
            "<|end|>",
            "<|end_of_text|>",
            "<|return|>",
            "<turn|>",
        ],
        *["<|END_OF_TURN_TOKEN|>", "<seed:eos>", "[|endofturn|]", "<|user|>", "<|im_end|>\n<|endoftext|>"],
    ],
)
def test_text_after_an_end_token_is_ignored(token):
    assert cotlen.extract_answer(f"12{token}") == "12"
    assert cotlen.extract_answer(f"<think>a</think>C{token}Answer: D", "choice") == "C"


@pytest.mark.parametrize(
    "header",
    [
        "Question:",
        "Q:",
        "Problem:",
        "Problem 2:",
        "**Question:**",
        "[Question]",
        "Human:",
        "### Instruction:",
        "问题：",
    ],
)
@pytest.mark.parametrize(
    "solution", ["#### 30", "The answer is 30.", r"\boxed{30}", "30", "5 * 6 = 30\nThe shelves hold 30 jars."]
)
def test_an_invented_question_is_ignored(solution, header):
    assert cotlen.extract_answer(f"{solution}\n\n{header} Add 3 and 5.\nThe answer is \\boxed{{8}}.") == "30"


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        # Restated questions and subquestions
        ("Let me restate it.\n\nProblem: add 3 and 5.\n\nThe answer is 8.", "8"),
        ("Each box has 4 pens.\nQuestion: how many are in 3 boxes?\nAnswer: 12", "12"),
        ("Q: How many rows?\nAnswer: 3\nQ: How many seats?\nAnswer: 12\nThe final answer is 12.", "12"),
        ("<|im_start|>user\nAdd 2 and 2.<|im_end|>\n<|im_start|>assistant\n4<|im_end|>", "4"),
        ("Each box has 4 pens. Question: how many are in 3 boxes? The answer is 12.", "12"),
        ("The answer is 3. Wait, reread the Question: it asks for pairs. The answer is 6.", "6"),
        # Closing sentences
        ("9 * 2 = 18\n\nTherefore, Ana makes **$18** every day.", "18"),
        ("So after 5 weeks she has saved $1,250.", None),
        ("Thus the cost of 12 pens is $9.50.\n\nLet me know if you have questions!", "19/2"),
        ("Hence the value of $x$ is $\\frac{3}{4}$.", "3/4"),
        ("Therefore, the area is:\n\\[\n6 \\cdot 7 = 42\n\\]", "42"),
        ("He needs 4 buses for the 130 pupils.", None),
        ("So he walks 3 + 4 = 7 miles in 2 days.", "7"),
        ("So the total is 17", "17"),
        ("So 5 pumps can fill 70 tanks in 4 hours.", None),
        ("Therefore, a 42 kg bag will last for 3 weeks.", None),
        ("Since there are 12 eggs in a dozen, he needs 20 dozen.", "20"),
        ("Finally, we subtract the discount:\n\n$300 - $30 = $270", "270"),
        ("He had $90 at first, so he has $15 left.", None),
        ("So Kim must work for 30 more years to fund 10 years of rest.", None),
        ("If 3 pens cost $6, she can buy 10 pens with $20.", None),
        ("So Ed has $<<9-4=5>>5 left.", "5"),
        ("Ed keeps the rest of the 9 pears. 5", "5"),
        ("9 - 4 = 5 pears are left\nA: 5", "5"),
        ("Add the rows.\n\n**64**", "64"),
        ("**64**\n\nThere are 8 rows of 8 squares.", "64"),
        ("It takes **3 bolts** in all.\n\n- Blue: 2\n- White: 1", "3"),
        ("So the profit is $1.5 million.", "1500000"),
        ("So it takes 90 minutes (1.5 hours).", "90"),
        ("Thus Mr. Lee pays $40. That is a good price.", "40"),
        ("So the temperature is -4 degrees.", "-4"),
        ("Thus the length is 2√3.", r"2 \sqrt{3}"),
        ("所以，小明一共有 46 个苹果。", "46"),
        # Numbers of the working
        ("First 80 / 4 = 20. Next we add 5.", None),
        ("The first leg takes 20 minutes, and the second", None),
        ("So the first leg takes 20 minutes and", None),
        ("So x = 4. Wait, that is wrong.", None),
        ("The side is 13. I cannot find the area.", None),
        ("Could it be 12?", None),
        ("Maybe it is 12.", None),
        ("1. The box has 12 pens.", None),
        ("Ann has 3 cats and Bo has 4 dogs.", None),
        ("So the count is not 12.", None),
        ("So the count is between 3 and 5.", None),
        ("8 * 3 = 24\n24 + 6 = 30\n30 / 2 =", None),
        ("#### 1. Setup\nWe define the variables", None),
        # Cues
        ("Answer: In 4 years, Tom will be 19.", "19"),
        ("Answer: 12 apples for 3 children", "12"),
        ("The answer is 14, not 15.", "14"),
        ("The answer is 8 cats don't have collars.", "8"),
        ("Answer: 3 x 4 = 12 eggs", "12"),
        ("Answer: $5 + $7 = $12", "12"),
        ("Answer: x = 2 + 3 = 5", "5"),
        ("Answer: 1 + 2 + . . . + 10 = 55", "55"),
        ("The answer is five.", "5"),
        ("Answer: She earns $460 for 45 hours.", None),
        ("Answer: 15% of 200 = 30", "30"),
        ("The answer is 42. This answer is based on 3 assumptions.", "42"),
        ("The answer is 42.\n\nI checked the answer: 42 - 2 = 40.", "42"),
        ("The answer is $x<-1$ or $x>2$.", r"(-\infty, -1) \cup (2, \infty)"),
        ("Thus it takes 2 hours, or 120 minutes.", "2"),
        ("So, x = 12.", "12"),
        ("Solving gives\n$$x = 12$$", "12"),
        (r"\framebox{7}", "7"),
        ("The answer is 6.\nIf the answer is 7, the sum is odd.", "6"),
        ("The answer is 6.\n\nTo check the answer:\n- 2 rows\n- 3 columns", "6"),
        ("The answer is 6.\n\nHow to reach the answer:\nStep 1: count", "6"),
        ("Answer: 4 * 3 = 12 pens a box.\n12 * 2 = 24\nSo there are 24 pens.", "24"),
        ('{"answer": 7, "confidence": 0.9}', "7"),
        ('{"answer": "\\"$90\\""}', "90"),
        ("{'answer': '7'}", "7"),
        ("<answer>\n7\n</answer>\n2 steps were used", "7"),
        ("####72", "72"),
        ("#### 72. I hope that helps.", "72"),
        ("最终答案为：12个。", "12"),
        ("Die Antwort lautet 12.", "12"),
        ("Ответ: 12", "12"),
        ("Answer: 10⁻³", "1/1000"),
        ("<|begin_of_box|>\\boxed{5}<|end_of_box|>", "5"),
        ("<|begin_of_thought|>3?<|end_of_thought|><|begin_of_solution|>4<|end_of_solution|>", "4"),
        ("The result is <|begin_of_box|>1", None),
        (None, None),
    ],
)
def test_math_answers(response, expected):
    assert cotlen.extract_answer(response) == expected


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("Answer: I think the best one is B.", "B"),
        ("Answer: I'd go with C", "C"),
        ("The answer is probably option F.", "F"),
        ("The answer is 12 volts (D).", "D"),
        ("The answer is 8 (D).", "D"),
        ("The answer is not A, but C.", "C"),
        ("The answer is definitely not (A).", None),
        ("Answer: I believe it is B or D.", None),
        ("Answer: Vitamin C.", None),
        ("The answer is T cells.", None),
        ("Answer: N/A", None),
        ("The answer is not A, B, C or D.", None),
        ("Answer: I think B is right.", "B"),
        ("Answer: The evidence supports D", "D"),
        ("Answer: My pick is (c).", "C"),
        ("Answer: I lean towards C, since A is too small.", "C"),
        ("Answer: I don't think it is B.", None),
        ("Final answer - B", "B"),
        ("所以C正确", "C"),
        ('Answer("B") or ("D")', None),
        ("Answer: M", "M"),
        ("Answer: B\n\nWhy this is the answer:\nOption C ignores drag.", "B"),
        ("The speed is 4 m/s, which matches option C.", "C"),
        ("So I choose D.", "D"),
        ("Drag matters here. B is correct.", "B"),
        ("So we can rule out option A.", None),
        ("Let me check whether the best is option A.", None),
        ("**B. Mitochondria**\n\nThey produce ATP.", "B"),
        ("Only one is inert:\n\n**C) Argon**", "C"),
        ("故选B。", "B"),
        ("答案：（D）", "D"),
        ("选项A是错误的，选项B正确。", "B"),
        ("答案是A或B", None),
        ("The answer is (B).\n\nQuestion:\nWhich?\nOptions:\nA. x\nAnswer: The answer is (A).", "B"),
    ],
)
def test_choice_answers(response, expected):
    assert cotlen.extract_answer(response, "choice") == expected


@pytest.mark.parametrize(
    ("answer", "gold", "expected"),
    [
        ("y^2=4x", "4x", False),
        ("x+y=7", "7", False),
        ("3a-2b=12", "12", False),
        ("25", "x^2+y^2=25", False),
        ("m+n=25", "25", True),
        ("f(3)=7", "7", True),
        (r"\angle ABC = 30^\circ", "30", True),
        (r"x \le -1 \text{ or } x \ge 2", r"(-\infty,-1]\cup[2,\infty)", True),
        (r"x \le -1 \text{ or } x > 2", r"(-\infty,-1)\cup(2,\infty)", False),
        (r"x > 2 \lor x < \frac{1}{2}", "(-oo, 1/2) U (2, oo)", True),
        (r"x < 1 \text{ and } x > 2", r"(-\infty,1)\cup(2,\infty)", False),
        (r"\sqrt(2(3+1))", r"2\sqrt2", True),
        ("x²+1", "x^2+1", True),
        ("1/2", "frac{1}{2}", True),
        (r"2\pi", "2*pi", True),
        ("-5", "# -5", True),
        ("18", "9 * 2 = 18\n####18", True),
        ("18", "Nine twos are 18. The answer is 18.", True),
        ("18", "A: 18", True),
        ("52", "52_8", True),
        ("52_{8}", "52_8", True),
        ("52₇", "52_8", False),
        ("BA", "AB", False),
        ("60 km/h", "60 m/s", False),
        (r"30^\circ", "30 radians", False),
        ("C(5,2) = 10", "10", True),
        (r"\ln 2", "ln(2)", True),
        (r"\text{cat}", r"\text{act}", False),
        ("yxz", "xyz", True),
        ("3 hours", "3 minutes", False),
        (r"3\text{ kg}", "3 g", False),
        (r"3 \text{ meters}", r"3\,\mathrm{m}", True),
        (r"3 \text{ square feet}", r"3 \text{ ft}^2", True),
        (r"3 \text{ cm}^3", r"3 \text{ cm}^2", False),
    ],
)
def test_comparisons(answer, gold, expected):
    assert cotlen.grade(rf"\boxed{{{answer}}}", gold) is expected


def test_extracted_answers_can_be_voted_on():
    responses = ["The answer is 3.", r"\boxed{\sqrt{8}}", "I give up.", r"So it is $2\sqrt2$."]
    answers = [cotlen.extract_answer(response) for response in responses]
    assert answers == ["3", r"2 \sqrt{2}", None, r"2 \sqrt{2}"]
    assert cotlen.vote.majority(answers) == r"2 \sqrt{2}"


@pytest.mark.parametrize(("response", "kind"), [("1", "code"), (1, "math")])
def test_extract_answer_rejects_bad_arguments(response, kind):
    with pytest.raises(CotlenError):
        cotlen.extract_answer(response, kind)


@pytest.mark.parametrize(
    "unit",
    [
        *["1", "1,", "1 ", " ", "\n", "$", "\\(", "\\[", "*", "(", "<", "#", "a", "A ", "答案是", "</think>"],
        *[
            "answer is ",
            "answer: 1 or ",
            "\nQuestion: 1",
            "\\boxed{1}, ",
            "\\boxed{",
            "<|begin_of_box|>",
            "So 1. ",
        ],
    ],
)
def test_repetitive_responses_take_linear_time(unit):
    text = unit * (300_000 // len(unit))  # a quadratic scan of this length takes minutes
    start = time.process_time()
    for kind in ("math", "choice"):
        for response in (text, f"The answer is {text}."):
            extract(response, kind)
    assert time.process_time() - start < 2


@pytest.mark.parametrize("header", ["Question:", "Q:", "Problem 2:", "Human:"])
@pytest.mark.parametrize(
    ("solution", "kind", "expected"),
    [
        ("The answer is 18.", "math", "18"),
        ("#### 18", "math", "18"),
        (r"So it is $\boxed{18}$.", "math", "18"),
        ("9 * 2 = 18. The number of eggs is 18.", "math", "18"),
        ("The answer is (B).", "choice", "B"),
    ],
)
def test_an_invented_question_on_the_same_line_is_ignored(solution, kind, expected, header):
    run_on = "The answer is 8." if kind == "math" else "The answer is (C)."
    assert cotlen.extract_answer(f"{solution} {header} What is 3 plus 5? {run_on}", kind) == expected


def test_a_correction_that_starts_with_problem_is_not_an_invented_question():
    assert cotlen.extract_answer("So he has 4 pens. Problem: that ignores a box. So he has 8 pens.") == "8"
