import { expect, test } from "vitest";
import type { SessionEdit } from "./edit.ts";
import { allowAlways } from "./rules.ts";
import { Scenario } from "./testing.ts";
import { addSession, copyOf, type Transaction } from "./transaction.ts";

const contentOf = (tx: Transaction) => structuredClone({ rules: tx.rules, sessions: tx.sessions.all() });

test.each<[string, (edit: SessionEdit, tx: Transaction) => unknown]>([
  ["a nested field", ({ session }) => session.options.settings.allow.push("bash(*)")],
  ["the inbox", (edit) => edit.put({ id: "stop", kind: { $case: "stop", value: {} } })],
  ["the log", (edit) => edit.raiseEpoch([{ type: "notice", code: "", message: "" }], 0)],
  ["an effect", ({ effects }) => Object.assign(effects, { deleted: true })],
  ["the rules", ({ session }, tx) => allowAlways(tx, session, ["bash(*)"])],
  ["the set of sessions", ({ session }, tx) => addSession(tx, { ...session, id: "new" })],
])("a change of %s stays in the copy of a transaction", (_, change) => {
  const scenario = new Scenario();
  scenario.type("go");
  const tx = scenario.begin();
  const before = contentOf(tx);
  const copy = copyOf(tx);
  change(copy.sessions.get("s") as SessionEdit, copy);
  expect(contentOf(tx)).toEqual(before);
  expect(contentOf(copyOf(copy))).not.toEqual(before);
});
