export const prompt = "The discount test fails. Fix it.";

const bug = "sum - percent";
const fix = "sum * (1 - percent / 100)";

export const projectFiles = {
  "cart.mjs": `export function total(prices, percent) {
  const sum = prices.reduce((a, b) => a + b, 0);
  return ${bug};
}
`,
  "test.mjs": `import assert from "node:assert";
import { setTimeout } from "node:timers/promises";
import { total } from "./cart.mjs";

const cases = [[[30, 20], 0, 50], [[150, 50], 25, 150], [[80], 100, 0]];
console.log("running", cases.length, "tests");
for (const [prices, percent, expected] of cases) {
  await setTimeout(500); // Slow enough to be caught in the middle.
  assert.equal(total(prices, percent), expected);
}
console.log(cases.length, "tests passed");
`,
};

const testCommand = "node test.mjs";

export interface Reply {
  text: string;
  call?: { name: string; input: object };
}

/** What the scripted model says next, from the real outputs of its calls so far. */
export function nextReply(outputs: readonly string[]): Reply {
  const last = outputs.at(-1) ?? "";
  const read = { name: "read_file", input: { path: "cart.mjs" } };
  const test = { name: "bash", input: { command: testCommand } };
  if (last.includes("tests passed")) return { text: "Fixed: the discount is now a percentage, and the tests pass." };
  switch (outputs.length) {
    case 0:
      return { text: "", call: read };
    case 1:
      return {
        text: "It subtracts the percentage as if it were an amount.",
        call: { name: "edit_file", input: { path: "cart.mjs", old_text: bug, new_text: fix } },
      };
    case 2:
      return { text: "", call: test };
    case 3:
      return { text: "I lost my machine during the tests. Is my edit here?", call: read };
    case 4:
      return last.includes(fix) ? { text: "It is. The tests are safe to repeat.", call: test } : { text: "It is not." };
    default:
      return { text: `The tests failed: ${last}` };
  }
}
