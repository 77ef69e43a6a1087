"""The playground, opened from a file with the network off, against PyTorch and the Python task."""

import shutil

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import binomtest

from cotlen.book import format_chain, render_playground
from cotlen.decode import generate
from cotlen.errors import CotlenError
from cotlen.model import GPT
from cotlen.tasks import Arithmetic, build_reference_chains, get_held_out_questions
from cotlen.training.evaluation import evaluate_grid
from cotlen.training.settings import Grid, Size

TASK = Arithmetic()
QUESTION_COUNT = 40


def create_random_model(size, task=TASK):
    torch.manual_seed(0)
    model = GPT(size, len(task.vocabulary), 150).eval()
    for parameter in model.parameters():  # biases and norms too, whose defaults would hide an omission
        torch.nn.init.normal_(parameter, std=0.4)
    return model


@pytest.fixture
def firefox(tmp_path):
    """A headless Firefox, driven by Mozilla's own client, because Playwright cannot drive a released one."""
    path = shutil.which("firefox") or pytest.skip("no firefox on PATH")
    marionette = pytest.importorskip("marionette_driver.marionette")
    browser = marionette.Marionette(
        app="fxdesktop", bin=path, headless=True, port=0, gecko_log=str(tmp_path / "gecko.log")
    )
    browser.start_session()
    browser.timeout.implicit = 60  # seconds for an element to appear
    yield browser
    browser.quit()
    browser.cleanup()


def write_page(directory, model, task, difficulties):
    path = directory / "playground.html"
    html = render_playground(model, task, difficulties, QUESTION_COUNT)
    path.write_text(f'<!doctype html><meta charset="utf-8">{html}', encoding="utf-8")
    return path.as_uri()


@pytest.fixture
def open_playground(page, tmp_path):
    errors = []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("request", lambda request: request.url.startswith("file:") or errors.append(request.url))

    def open_page(model, task, difficulties):
        page.goto(write_page(tmp_path, model, task, difficulties))
        wait_for_chain(page)
        return page

    yield open_page
    assert errors == []


@pytest.fixture
def random_page(open_playground):
    return open_playground(create_random_model(Size(2, 32, 2)), TASK, [8, 18])


@pytest.fixture
def trained_page(open_playground, tiny_model, tiny_run):
    return open_playground(tiny_model, tiny_run.task, [2, 3])


def wait_for_chain(page):
    page.locator(".result[aria-busy=false]").wait_for(state="attached")


def evaluate_in_page(page, expression, argument):
    """Evaluate `expression` with the page's `model` and `task`, and `argument`, in scope."""
    function = f"({{playground: {{model, task}}}}, argument) => {expression}"
    return page.locator(".cotlen-playground").evaluate(function, argument)


def submit_text(page, locator, text):
    locator.fill(text)
    locator.press("Enter")
    wait_for_chain(page)


def read_steps(page):
    return page.locator(".step > samp").all_inner_texts()


@pytest.mark.slow
@pytest.mark.parametrize("size", [Size(2, 64, 4), Size(3, 15, 3), Size(1, 16, 1, loops=3)], ids=str)
def test_cached_logits_match_pytorch_at_every_position(open_playground, size):
    task = Arithmetic(max_step=size.layers + 6)  # vocabularies of odd and even size
    model = create_random_model(size, task)
    tokens = torch.randint(len(task.vocabulary), (1, model.context))
    logits = evaluate_in_page(
        open_playground(model, task, [8]),
        "(cache => argument.map(id => [...model.computeLogits(id, cache)]))(model.createCache())",
        tokens[0].tolist(),
    )
    np.testing.assert_allclose(logits, model.logits(tokens)[0].detach(), atol=1e-4)


@pytest.mark.slow
def test_reference_steps_match_the_python_task_and_pass_the_checks(random_page):
    rng = np.random.default_rng(0)
    cases = []
    expected = []
    for difficulty in TASK.difficulties:
        for step_size in TASK.step_sizes:
            question = TASK.questions(rng, difficulty, 1)
            cases.append([TASK.text(question[0]), step_size])
            steps = [f"{TASK.text(q[0])} = {TASK.text(a[0])}" for q, a in TASK.steps(question, step_size)]
            prompt = TASK.text(
                build_reference_chains(TASK, question, step_size).tokens[0, : question.size + 2]
            )
            expected.append([prompt, steps, None, True])
    expression = """argument.map(([text, stepSize]) => {
        const question = text.split(" ");
        const steps = task.buildReferenceSteps(question, stepSize);
        const {firstError, isCorrect} = task.checkChain(question, stepSize, [...steps.flat(), "<END>"]);
        return [task.buildPrompt(question, stepSize).join(" "), steps.map(s => s.join(" ")), firstError, isCorrect];
    })"""
    assert evaluate_in_page(random_page, expression, cases) == expected


@pytest.mark.slow
def test_copying_and_addition_are_checked_separately(random_page):
    # Each value is ((copying, addition) of each step, the first error, whether the final answer is right).
    expected = {
        "+ 3 4 = 7 + 7 8 = 5 <END>": [["11", "11"], None, True],
        "+ 3 4 = 6 + 6 8 = 4 <END>": [["10", "11"], "addition", False],
        "+ 3 4 = 6 + 7 8 = 5 <END>": [["10", "01"], "addition", True],
        "+ 3 5 = 8 + 8 8 = 6 <END>": [["01", "11"], "copying", False],
        "+ 4 3 = 7 + 7 8 = 5 <END>": [["01", "11"], "copying", True],
        "+ 3 4 = 7 <END>": [["11"], "copying", False],
        "+ 3 4 = 7 + 7 8 = 5 + 5 0 = 5 <END>": [["11", "11", "01"], "copying", True],
        "+ 3 4 = 7 + 7 8 = 5": [["11", "11"], "copying", False],
        "+ 3 4 = + + 7 8 <END>": [["10", "10"], "addition", False],
        "<END>": [[], "copying", False],
    }
    expression = """argument.map(chain => {
        const {steps, firstError, isCorrect} = task.checkChain([..."++348"], 1, chain.split(" "));
        return [steps.map(step => `${+step.isCopyCorrect}${+step.isSumCorrect}`), firstError, isCorrect];
    })"""
    assert evaluate_in_page(random_page, expression, list(expected)) == list(expected.values())


@pytest.mark.slow
def test_a_sum_is_converted_or_its_error_is_named(random_page):
    sum_input = random_page.get_by_label("Your sum")
    messages = {
        " ": "Type a sum",
        "7": "too short",
        "+".join("1" * 22): "1 to 20 additions, and this has 21",
        "12+3": "12 has more than one digit",
        "3-1": "no token for “-”",
        "3+²": "no token for “²”",
        "<b>3</b>+1": "no token for “<”",
        "3 4": "A + is missing before “4”",
        "+ 3 4": "A digit is missing before “+”",
        "3+": "missing at the end",
        "3+()": "A digit is missing before “)”",
        "(3+4": "not closed",
        "3+4)": "has no “(”",
        "(1+2)+(3+4)": "plain digit on one side",
    }
    for text, expected in messages.items():
        submit_text(random_page, sum_input, text)
        assert expected in random_page.get_by_role("alert").inner_text()
        assert random_page.locator(".result").is_hidden() and sum_input.input_value() == text
    conversions = {
        "3+4+8": "+ + 3 4 8",
        "5 + (4 + ((2 + 1) + 3))": "+ 5 + 4 + + 2 1 3",
        " ((3))＋４ = ": "+ 3 4",
        "1+2+3+4+5": "+ + 1 + + 2 3 4 5",
        "(((1+2)+3)+4)+5": "+ + + + 1 2 3 4 5",
        "1+2+(3+4)": "+ 1 + 2 + 3 4",
        "+".join("1" * 21): "+ + 1 " * 10 + "1" + " 1" * 10,
    }
    for text, expected in conversions.items():
        submit_text(random_page, sum_input, text)
        assert random_page.locator(".prompt").inner_text() == f"{expected} <GO> <2>"
        assert random_page.locator(".message").inner_text() == ""


@pytest.mark.slow
def test_random_questions_are_test_questions_and_fit_a_phone(random_page):
    random_page.set_viewport_size({"width": 390, "height": 740})
    expected = {TASK.text(row) for T in (8, 18) for row in get_held_out_questions(TASK, T, QUESTION_COUNT)}
    for _ in range(5):
        random_page.get_by_role("button", name="Random question").press("Enter")
        wait_for_chain(random_page)
        assert random_page.locator(".prompt").inner_text().removesuffix(" <GO> <2>") in expected
        assert random_page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_a_step_is_edited_by_keyboard_and_the_model_continues(trained_page, tiny_model, tiny_run):
    page = trained_page
    task = tiny_run.task
    submit_text(page, page.get_by_label("Your sum"), "3+4+8")
    page.get_by_label("Step size").select_option("1")
    wait_for_chain(page)
    chain = task.text(generate(tiny_model, task, task.tokens("+ + 3 4 8"), 1)[0])
    original_steps = read_steps(page)
    assert original_steps == [line for line in format_chain(chain).splitlines() if "=" in line]

    page.get_by_label("Edit step 1").press("Enter")
    editor = page.get_by_role("textbox", name="Step 1")
    for text, expected in {
        "+ 3 4 = 12": "more than one",
        "= 1": "Write a step",
        "+ 1" * 30: "fit in",
    }.items():
        submit_text(page, editor, text)
        assert expected in page.locator("li .message").inner_text()
    page.keyboard.press("Escape")
    assert read_steps(page) == original_steps

    page.keyboard.press("Enter")  # the focus is back on the Edit button
    submit_text(page, editor, "+3 4=2")
    tokens = task.tokens("+ + 3 4 8 <GO> <1> + 3 4 = 2")[0].tolist()
    while tokens[-1] != task.ids["<END>"] and len(tokens) < tiny_model.context:
        tokens.append(tiny_model.logits(torch.tensor([tokens]))[0, -1].argmax().item())
    assert " ".join(read_steps(page)) == task.text(tokens[7:]).removesuffix(" <END>")
    assert page.locator(".checks").first.locator("> *").all_inner_texts() == [
        "✓ copying",
        "✗ addition: 3+4 is 7",
        "edited by you",
    ]
    assert page.evaluate("document.activeElement.ariaLabel") == "Edit step 1"
    assert "add up to 15, which is 5 mod 10" in page.locator(".outcome").inner_text()


@pytest.mark.slow
def test_a_step_may_be_written_in_infix_notation(trained_page):
    page = trained_page
    submit_text(page, page.get_by_label("Your sum"), "1+(9+(7+2))")
    assert page.locator(".grouping").inner_text() == "1+(9+(7+2))"
    for text, expected_step, expected_marks in [
        ("7+2+9=8", "+ 9 + 7 2 = 8", "✓✓"),
        ("9 + (7+2) = 7", "+ 9 + 7 2 = 7", "✓✗"),
        ("7+2+5=4", "+ + 7 2 5 = 4", "✗✓"),
        ("+ + 7 2 9 = 8", "+ + 7 2 9 = 8", "✗✓"),
    ]:
        page.get_by_label("Edit step 1").press("Enter")
        submit_text(page, page.get_by_role("textbox", name="Step 1"), text)
        checks = page.locator(".checks").first.locator("> span").all_inner_texts()
        assert (read_steps(page)[0], "".join(check[0] for check in checks)) == (expected_step, expected_marks)


@pytest.mark.slow
def test_the_experiment_matches_pythons_evaluation(trained_page, tiny_model, tiny_run):
    for difficulty in (3, 2):
        samples = evaluate_grid(tiny_model, tiny_run.task, Grid((difficulty,), (1, 2), QUESTION_COUNT))
        expected = (
            samples.group_by("step_size", "requested_length")
            .agg(pl.col("correct").sum(), error_count=(~pl.col("exact")).sum())
            .sort("step_size", descending=True)
        )
        trained_page.get_by_label("Difficulty").select_option(str(difficulty))
        trained_page.get_by_role("button", name=f"Run {QUESTION_COUNT} questions").press("Enter")
        trained_page.get_by_role("button", name="Run again").wait_for()
        table = np.array(trained_page.locator("td").all_inner_texts(), int).reshape(-1, 5)
        assert [(*row[:3], row[3] + row[4]) for row in table] == expected.rows()
        intervals = trained_page.locator(".interval").evaluate_all(
            "lines => lines.map(line => [line.y1, line.y2].map(y => 1 - y.baseVal.value / 200))"
        )
        expected_intervals = [
            binomtest(count, QUESTION_COUNT).proportion_ci(method="wilson") for count in expected["correct"]
        ]
        np.testing.assert_allclose(intervals, expected_intervals, atol=1e-5)


@pytest.mark.slow
def test_the_page_responds_during_the_experiment_and_can_pause_it(random_page):
    progress = random_page.locator("progress")
    random_page.get_by_role("button", name="Run").press("Enter")
    random_page.locator("circle").first.wait_for()
    submit_text(random_page, random_page.get_by_label("Your sum"), "1+2")
    random_page.get_by_role("button", name="Pause").press("Enter")
    completed_count = progress.evaluate("element => element.value")
    assert 0 < completed_count < QUESTION_COUNT
    random_page.wait_for_timeout(300)
    assert progress.evaluate("element => element.value") == completed_count
    random_page.get_by_role("button", name="Resume").press("Enter")
    random_page.wait_for_function(f"document.querySelector('progress').value > {completed_count}")
    random_page.get_by_label("Difficulty").select_option("8")
    assert progress.evaluate("element => element.value") == random_page.locator("circle").count() == 0


@pytest.mark.slow
def test_firefox_solves_a_sum_edits_a_step_and_runs_the_experiment(firefox, tiny_model, tiny_run, tmp_path):
    def find_element(selector):
        return firefox.find_element("css selector", selector)

    def read_texts(selector):
        return [element.text for element in firefox.find_elements("css selector", selector)]

    def enter_text(selector, text):
        find_element(selector).clear()
        find_element(selector).send_keys(f"{text}\ue007")  # WebDriver's Enter key
        find_element(".result[aria-busy=false]")

    task = tiny_run.task
    firefox.navigate(write_page(tmp_path, tiny_model, task, [3]))
    enter_text("input[name=sum]", "7+2+9")
    chain = task.text(generate(tiny_model, task, task.tokens("+ + 7 2 9"), 2)[0])
    assert read_texts(".step > samp") == [line for line in format_chain(chain).splitlines() if "=" in line]
    assert find_element(".step").value_of_css_property("display") == "grid"  # the nested style rules apply

    find_element(".step button").click()
    enter_text("li input", "7+2+9=8")
    assert read_texts("li:first-child .checks > *") == [
        "✓ copying",
        "✓ addition: 7+2+9 is 18, so 8 mod 10",
        "edited by you",
    ]

    find_element(".experiment-panel button").click()
    firefox.find_element("xpath", "//button[text()='Run again']")
    samples = evaluate_grid(tiny_model, task, Grid((3,), (1, 2), QUESTION_COUNT))
    assert read_texts("td:nth-child(3)") == [
        str(samples.filter(step_size=t)["correct"].sum()) for t in (2, 1)
    ]
    assert len(firefox.find_elements("css selector", "circle")) == 2


@pytest.mark.parametrize(
    ("task", "difficulties", "message"),
    [
        (Arithmetic(spaces=True), [8], "spaces=False"),
        (Arithmetic(max_step=3), [8], "the model has 26 tokens, but the task has 19"),
        (TASK, [21], r"must be in 1\.\.20"),
        (TASK, [], r"must be in 1\.\.20"),
    ],
)
def test_unsupported_arguments_are_rejected(task, difficulties, message):
    with pytest.raises(CotlenError, match=message):
        render_playground(create_random_model(Size(1, 8, 1)), task, difficulties)
