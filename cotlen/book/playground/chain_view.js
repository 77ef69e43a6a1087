// The first panel: one question, its chain with each step checked, and the step editor.
import { createElement, readInput } from "./dom.js";
import { InputError, countAdditions, formatInfix, isDigit, parseStep } from "./notation.js";
import { Scheduler } from "./scheduler.js";
import { MODULUS, sumDigits } from "./task.js";

const OPENING_DIGITS = "54213"; // the paper's example, which is short enough for a model of any seed

const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function renderCheck(isCorrect, ...children) {
  return createElement("span", { class: isCorrect ? "correct" : "incorrect" }, isCorrect ? "✓ " : "✗ ", ...children);
}

function renderCopyCheck({ isCopyCorrect, expectedSubquestion }) {
  if (isCopyCorrect) return renderCheck(true, "copying");
  if (!expectedSubquestion) return renderCheck(false, "copying: nothing was left to add");
  return renderCheck(false, "copying: should be ", createElement("samp", {}, expectedSubquestion.join(" ")));
}

function renderSumCheck({ isSumCorrect, subquestion }) {
  const total = sumDigits(subquestion);
  const calculation = `${subquestion.filter(isDigit).join("+") || 0} is ${total}`;
  const reduction = total < MODULUS ? "" : `, so ${total % MODULUS} mod ${MODULUS}`;
  return renderCheck(isSumCorrect, `addition: ${calculation}${reduction}`);
}

function describeOutcome(question, { steps, isFinished, remainingAdditions, firstError, answer, isCorrect }) {
  const total = sumDigits(question);
  const sentences = [
    answer === null
      ? "No final answer."
      : `Final answer ${answer}, after ${formatCount(steps.length, "step")}: ${isCorrect ? "right" : "wrong"}.`,
    `The digits add up to ${total}, which is ${total % MODULUS} mod ${MODULUS}.`,
  ];
  if (!isFinished) sentences.push("The chain filled the model’s context before it ended.");
  else if (remainingAdditions) sentences.push(`The chain ended with ${formatCount(remainingAdditions, "addition")} left.`);
  if (isCorrect && firstError) sentences.push("The answer is right although the chain has an error.");
  return sentences.join(" ");
}

export class ChainView {
  #scheduler = new Scheduler();
  #model;
  #task;
  #elements;
  #question;
  #stepSize;
  #steps = [];
  #editedIndices = [];

  /** `exampleQuestions` are Polish strings, which the "Random question" button draws from. */
  constructor(panel, model, task, exampleQuestions) {
    this.#model = model;
    this.#task = task;
    const form = panel.querySelector("form");
    const { sum, stepSize, example } = form.elements;
    const selectors = [".message", ".result", ".grouping", ".prompt", "ol", ".outcome"];
    const [message, result, grouping, prompt, list, outcome] = selectors.map((selector) => panel.querySelector(selector));
    this.#elements = { sum, stepSize, message, result, grouping, prompt, list, outcome };
    stepSize.append(...task.stepSizes.map((size) => new Option(size)));
    stepSize.value = Math.min(2, task.stepSizes.at(-1));
    sum.value = [...OPENING_DIGITS].slice(0, task.maxDifficulty + 1).join("+");
    if (task.minDifficulty > countAdditions([...sum.value])) sum.value = formatInfix(exampleQuestions[0].split(" "));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#solveQuestion();
    });
    stepSize.addEventListener("change", () => this.#solveQuestion());
    example.addEventListener("click", () => {
      sum.value = formatInfix(exampleQuestions[Math.floor(Math.random() * exampleQuestions.length)].split(" "));
      this.#solveQuestion();
    });
    this.#solveQuestion();
  }

  #solveQuestion() {
    const { sum, stepSize, message, result, grouping, prompt } = this.#elements;
    this.#scheduler.cancel();
    this.#question = readInput(sum, message, (text) => this.#task.parseQuestion(text));
    result.hidden = !this.#question;
    if (!this.#question) return;
    this.#stepSize = Number(stepSize.value);
    this.#editedIndices = [];
    grouping.textContent = formatInfix(this.#question);
    prompt.textContent = this.#task.buildPrompt(this.#question, this.#stepSize).join(" ");
    this.#scheduler.run(this.#continueChain([]));
  }

  /** Decode after `prefix`, show the chain, and move the focus to the step at `focusIndex` if there is one. */
  *#continueChain(prefix, focusIndex) {
    const { result, list, outcome } = this.#elements;
    result.setAttribute("aria-busy", "true");
    const chain = yield* this.#task.generateChain(this.#model, this.#question, this.#stepSize, prefix);
    const report = this.#task.checkChain(this.#question, this.#stepSize, chain);
    this.#steps = report.steps;
    list.replaceChildren(...report.steps.map((step, index) => this.#renderStep(step, index)));
    outcome.replaceChildren(renderCheck(report.isCorrect, describeOutcome(this.#question, report)));
    list.children[focusIndex]?.querySelector("button").focus();
    result.setAttribute("aria-busy", "false");
  }

  #renderStep(step, index) {
    const button = createElement("button", { type: "button", "aria-label": `Edit step ${index + 1}` }, "Edit");
    const checks = createElement("div", { class: "checks" }, renderCopyCheck(step), renderSumCheck(step));
    if (this.#editedIndices.includes(index)) checks.append(createElement("em", {}, "edited by you"));
    const row = createElement("div", { class: "step" }, createElement("samp", {}, step.tokens.join(" ")), checks, button);
    button.addEventListener("click", () => this.#openEditor(row, index));
    return createElement("li", step.isCopyCorrect && step.isSumCorrect ? {} : { class: "has-error" }, row);
  }

  #openEditor(row, index) {
    const input = createElement("input", { "aria-label": `Step ${index + 1}`, autocomplete: "off", spellcheck: false });
    const cancelButton = createElement("button", { type: "button" }, "Cancel");
    const message = createElement("p", { class: "message", role: "alert" });
    const submitButton = createElement("button", { class: "primary" }, "Continue from here");
    const form = createElement("form", {}, input, submitButton, cancelButton, message);
    const closeEditor = () => {
      form.replaceWith(row);
      row.querySelector("button").focus();
    };
    cancelButton.addEventListener("click", closeEditor);
    form.addEventListener("keydown", (event) => {
      if (event.key === "Escape") closeEditor();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const prefix = readInput(input, message, (text) => this.#buildPrefix(index, text));
      if (!prefix) return;
      this.#editedIndices = [...this.#editedIndices.filter((editedIndex) => editedIndex < index), index];
      this.#scheduler.run(this.#continueChain(prefix, index));
    });
    input.value = this.#steps[index].tokens.join(" ");
    row.replaceWith(form);
    input.focus();
  }

  /** Return the tokens of the steps before `index`, followed by those of `text`. */
  #buildPrefix(index, text) {
    const tokens = parseStep(text, this.#steps[index].expectedSubquestion);
    const previousTokens = this.#steps.slice(0, index).flatMap((step) => step.tokens);
    const promptLength = this.#task.buildPrompt(this.#question, this.#stepSize).length;
    const maxLength = this.#model.context - promptLength - previousTokens.length - 1;
    if (tokens.length > maxLength) {
      throw new InputError(`This step has ${tokens.length} tokens, and only ${maxLength} fit in the model’s context.`);
    }
    return [...previousTokens, ...tokens];
  }
}
