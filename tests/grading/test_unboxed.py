"""Invented responses in the styles of chat and base models. The grades are model-labelled."""

import pytest

from cotlen import grade


@pytest.mark.parametrize(
    ("response", "gold", "expected"),
    [
        ("Thinking...\nThe answer is 4 maybe\n...done thinking.\n\n9", "9", True),
        ("<analysis>The answer is 5? no</analysis>\n6", "6", True),
        ("\x1b[32mThe answer is 42.\x1b[0m\0", "42", True),
        ("42<SPECIAL_12>", "42", True),
        ("<final>42</final>", "42", True),
        ("The answer is 30.\nuser\nWhat is 4+4?\nassistant\nThe answer is 8.", "30", True),
        ("So \\boxed{30}.Human: What is 4+4?\n\nAssistant: \\boxed{8}", "8", False),
        ("5*6=30\n#### 30\nTom has 2 cats. How many legs do they have?\n2*4=8\n#### 8", "30", True),
        ("1. Blue is 2 bolts.\n2. In total, it takes 2 + 1 = 3 bolts.", "3", True),
        ("He runs 9 sprints.\n\n$$9 \\times 60 = 540 \\text{ meters}$$", "540", True),
        ("So Tom is **12 years old**.\n\nLet me verify: 12 + 3 = 15 ✓", "12", True),
        ("Therefore the solutions are **x = 2 and x = -3**.", "-3, 2", True),
        ("Therefore the polynomial is **x² + 2x + 1**.", "1", False),
        ("Therefore, the simplified form is **6 - 5i**.", "6-5i", True),
        ("So the range is **[2, ∞)**.", "[2,\\infty)", True),
        ("Therefore, the area is 25π square inches.", "25\\pi", True),
        ("So the fastest of the 5 students is **Evelyn**.", "\\text{Evelyn}", True),
        ("Yes, he can afford it.", "yes", True),
        ("The answer is twenty-five.", "25", True),
        ("The answer is 2 hours 30 minutes.", "2", False),
        ("Answer: ∛27", "3", True),
        ("Answer: ⅜", "0.375", True),
        ("\\boxed{e^2}", "exp(2)", True),
        ("\\boxed{\\textbf{(C) } 12}", "12", True),
        ("答案：Ｃ", "C", True),
        ('{"choice": "C"}', "C", True),
        ("The likeliest cause is **(B) friction**.\n\nIt slows the cart.", "B", True),
        ("The answer is (C).", "C. Unknown", True),
        ("Answer: E. faecalis", "E. coli", False),
    ],
)
def test_grade(response, gold, expected):
    assert grade(response, gold) is expected
