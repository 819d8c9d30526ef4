import { type Action, Pending } from "@baton/protocol";
import { parseInput } from "@baton/transcript";
import { expect, test } from "vitest";
import { bindToShown } from "./bind.ts";
import { Forms, quietMs } from "./form.ts";

const enter = { name: "enter", text: "" };
const approval = (callId: string, summary = "rm x") => Pending.create({ kind: "approval", callId, summary });
const kindOf = (text: string) => (parseInput(text) as { action: Action }).action.kind;

function armed(pending: Pending) {
  const forms = new Forms();
  forms.show(pending, "", 0);
  forms.show(pending, "", quietMs);
  return forms;
}

test("an approval takes no key until the keyboard has been quiet with an empty composer", () => {
  const forms = new Forms();
  const pressAt = (ms: number, typed = "") => {
    forms.show(approval("a"), typed, ms);
    forms.noteKey(ms);
    return forms.current?.press(enter, typed);
  };
  expect(pressAt(10_000)).toBe("ignored");
  expect(pressAt(10_000 + quietMs - 1)).toBe("ignored");
  expect(pressAt(10_000 + quietMs + 1)).toBe("ignored");
  expect(pressAt(20_000, "1")).toBe("ignored");
  expect(forms.current?.answer).toBeUndefined();
  expect(pressAt(30_000)).toBe("handled");
  expect(forms.current?.answer).toMatchObject({ callId: "a", decision: "once" });
});

test.each([approval("b"), approval("a", "rm y")])("a form that takes another's place starts unarmed", (next) => {
  const forms = armed(approval("a"));
  forms.show(next, "", 5000);
  expect(forms.current?.press(enter, "")).toBe("ignored");
  expect(() => bindToShown(kindOf("/approve"), { queue: [], pending: forms.seen(5001) })).toThrow("No approval");
  expect(forms.seen(5000 + quietMs)).toBe(next);
});

test.each(["y", "yes", "3", "1 2", "1st"])("%j is a message, not an answer to an approval with no rule", (typed) => {
  expect(armed(approval("a")).current?.press(enter, typed)).toBe("ignored");
});

test.each([
  [true, "2, 1", ["Red", "Green"]],
  [false, "2", ["Green"]],
  [false, "7", ["7"]],
  [false, "/etc/hosts", ["/etc/hosts"]],
  [false, "/stop", undefined],
])("a question with multiple=%s reads %j as %j", (multiple, typed, values) => {
  const questions = [{ text: "Which?", options: ["Red", "Green"], multiple }];
  const { current } = armed(Pending.create({ kind: "question", callId: "q", questions }));
  current?.press(enter, typed);
  expect(current?.answer?.replies[0]?.values).toEqual(values);
});

test.each([
  ["/queue rm 2", { itemId: "y" }],
  ["/q edit 1 text", { target: { itemId: "x" }, text: "text" }],
  ["/queue move 2 1", { target: { itemId: "y" }, to: 1 }],
  ["/queue rm 3", { itemId: "", position: 3 }],
  ["/deny no", { callId: "a", why: "no" }],
])("%s names what is shown", (text, value) => {
  const queue = ["x", "y"].map((id) => ({ id, text: id, truncated: false }));
  expect(bindToShown(kindOf(text), { queue, pending: approval("a") })).toMatchObject({ value });
});
