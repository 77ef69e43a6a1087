// Conversion between the reader's text and the task's tokens, which are strings such as "+" and "7".

/** An error in the reader's input. Its message is shown on the page. */
export class InputError extends Error {}

export const isDigit = (token) => /^[0-9]$/.test(token);

export const countAdditions = (tokens) => tokens.filter((token) => token === "+").length;

/** Split `text` into single digits and the characters of `symbols`. */
function tokenize(text, symbols) {
  // Only full-width forms are normalized: NFKC would also turn superscripts into digits.
  const normalized = text.replace(/[\uff01-\uff5e]/g, (character) => character.normalize("NFKC"));
  const tokens = normalized.match(/[0-9]+|\S/gu) ?? [];
  const invalid = tokens.find((token) => !isDigit(token) && !symbols.includes(token));
  if (invalid === undefined) return tokens;
  if (/^[0-9]+$/.test(invalid)) {
    const number = invalid.length > 12 ? `${invalid.slice(0, 12)}…` : invalid;
    throw new InputError(`${number} has more than one digit. The model knows only 0 to 9, and its sums are mod 10.`);
  }
  throw new InputError(`The model has no token for “${invalid}”. Use the digits 0 to 9 and ${symbols.join(" ")}`);
}

/**
 * Return the Polish tokens of the sum of `operands`, which are arrays of Polish tokens.
 *
 * The additions alternate between the two ends, so the work starts in the middle. Training puts each digit on a
 * random side, so the model has hardly seen a long sum that groups from the left, and fails on it.
 */
function groupOperands(operands, prefersLast = true) {
  if (operands.length === 1) return operands[0];
  const [first, last] = [operands[0], operands.at(-1)];
  if (last.length === 1 && (prefersLast || first.length > 1)) {
    return ["+", ...groupOperands(operands.slice(0, -1), false), ...last];
  }
  if (first.length === 1) return ["+", ...first, ...groupOperands(operands.slice(1))];
  throw new InputError("Every + needs a plain digit on one side. 1+(2+3)+4 works, but (1+2)+(3+4) does not.");
}

/** Return the Polish tokens of the infix sum `text`. Its brackets are kept, and `groupOperands` adds the rest. */
export function parseInfix(text) {
  const tokens = tokenize(text.replace(/=\s*$/, ""), ["+", "(", ")"]);
  if (tokens.length === 0) throw new InputError("Type a sum, such as 3+4+8.");
  const operandLists = [[]]; // one for the whole sum, and one for each open bracket
  let expectsOperand = true;
  for (const token of tokens) {
    const startsOperand = token === "(" || isDigit(token);
    if (startsOperand !== expectsOperand) {
      throw new InputError(`${expectsOperand ? "A digit" : "A +"} is missing before “${token}”. Write a sum as 3+4+8.`);
    }
    expectsOperand = token === "(" || token === "+";
    if (token === "(") operandLists.push([]);
    if (expectsOperand) continue;
    if (token === ")" && operandLists.length === 1) throw new InputError("A “)” has no “(” before it.");
    const operand = token === ")" ? groupOperands(operandLists.pop()) : [token];
    operandLists.at(-1).push(operand);
  }
  if (expectsOperand) throw new InputError("A digit is missing at the end.");
  if (operandLists.length > 1) throw new InputError("A “(” is not closed.");
  return groupOperands(operandLists[0]);
}

/** Return the infix text of the Polish `tokens`, with brackets around every inner sum. */
export function formatInfix(tokens) {
  const popOperand = () => (isDigit(stack.at(-1)) ? stack.pop() : `(${stack.pop()})`);
  const stack = [];
  for (const token of tokens.toReversed()) stack.push(token === "+" ? `${popOperand()}+${popOperand()}` : token);
  return stack[0];
}

/** Return the Polish tokens of the infix sub-question `text`: `expected` itself if they add the same digits. */
function parseInfixSubquestion(text, expected) {
  const tokens = parseInfix(text);
  const sortDigits = (subquestion) => subquestion.filter(isDigit).toSorted().join("");
  return expected && sortDigits(tokens) === sortDigits(expected) ? expected : tokens;
}

/**
 * Return the tokens of an edited step, in infix or in Polish notation. It may stop early, and may be wrong.
 * `expectedSubquestion` is the right sub-question of this step, or null if there is none.
 */
export function parseStep(text, expectedSubquestion) {
  const stepText = tokenize(text, ["+", "=", "(", ")"]).join(" ");
  const [, subquestion, ending] = stepText.match(/^([^=]+)(=(?: [0-9])?)?$/) ?? [];
  const isPolish = subquestion?.startsWith("+");
  if (!subquestion || (isPolish && /[()]/.test(subquestion))) {
    throw new InputError("Write a step as 3+4=7 or as + 3 4 = 7, with one digit after the =. Or stop early, as in 3+4=");
  }
  const tokens = isPolish ? subquestion.trim().split(" ") : parseInfixSubquestion(subquestion, expectedSubquestion);
  return [...tokens, ...(ending?.split(" ") ?? [])];
}
