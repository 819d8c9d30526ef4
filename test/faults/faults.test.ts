import { randomInt } from "node:crypto";
import type { Event, EventType } from "@baton/protocol";
import { beforeAll, expect, test } from "vitest";
import { ofType } from "../support/sessions.ts";
import { type Account, type Evidence, effectsOf, type Outcome } from "./evidence.ts";
import { judge } from "./guarantees.ts";
import { deckSize } from "./plan.ts";
import { reportOn } from "./report.ts";
import { runFaults } from "./run.ts";

const seed = String(randomInt(1, 1e9));
let outcome: Outcome;

beforeAll(async () => {
  console.log(`To replay these faults: npm run soak -- --seed ${seed} --faults ${deckSize}`);
  // Other tests share the machine, so this run is allowed two leases of the default length, and not of its own.
  outcome = await runFaults(seed, deckSize, 20_000);
}, 300_000);

test("the eight guarantees hold through one fault of every kind, and work gets done", () => {
  expect(reportOn([outcome]).breaches).toEqual([]);
});

function first<T>({ accounts }: Evidence, find: (account: Account) => T | undefined) {
  const found = accounts.map(find).find((value) => value !== undefined);
  if (found === undefined) throw new Error("The run left nothing of this kind to spoil");
  return found;
}

const last = <T extends EventType>(evidence: Evidence, type: T) =>
  first(evidence, ({ log }) => ofType(log.records, type).at(-1));
const again = (evidence: Evidence, record: Event) =>
  first(evidence, ({ log }) => (log.session.id === record.sessionId ? log.records : undefined)).push(record);
const ofKind = (evidence: Evidence, kind: string) =>
  first(evidence, (account) => (account.story.workspace.kind === kind ? account : undefined));

test.each<[string, RegExp, (evidence: Evidence) => unknown]>([
  ["a lost message", /^1.*logged as \[\]/, (e) => Object.assign(last(e, "user_message"), { itemId: "other" })],
  ["a doubled message", /^1.*logged as/, (e) => again(e, last(e, "user_message"))],
  ["a schedule that fired twice", /^1.*fired twice/, (e) => e.firings.push(...e.firings)],
  ["a record of an old epoch", /^2.*has epoch 0/, (e) => Object.assign(last(e, "done"), { epoch: 0 })],
  ["a second writer", /^2.*held the session/, (e) => Object.assign(last(e, "assistant_message"), { node: "z" })],
  ["a command that ran twice", /^3.*ran 2 times/, (e) => e.marks.push(...e.marks)],
  ["a command that no log has", /^3.*no log has/, (e) => e.marks.push("t0")],
  [
    "files older than the log",
    /^4.*older than the log/,
    (e) => {
      for (const { result } of e.accounts.flatMap(({ log }) => effectsOf(log)))
        if (result) result.output = result.output.replace(/^t\d+$/gm, "");
    },
  ],
  ["an empty checkpoint", /^4.*ends without/, (e) => e.accounts.map((account) => account.stored.splice(0))],
  ["a second result", /^5.*has 2 results/, (e) => again(e, last(e, "tool_result"))],
  ["a refused request", /^5.*refused/, (e) => e.refusals.push("calls without a result")],
  ["a stuck session", /^5.*never settled/, (e) => Object.assign(ofKind(e, "fixed").log.session, { state: "running" })],
  [
    "a check that was skipped",
    /^5.*check had not passed/,
    (e) => e.accounts.map(({ log }) => Object.assign(log.session.settings ?? {}, { check: "false" })),
  ],
  ["records out of order", /^6/, (e) => ofKind(e, "fixed").story.watchers[0]?.events.reverse()],
  ["a copied directory", /^7.*was copied/, (e) => ofKind(e, "fixed").stored.push("notes")],
  ["a discarded edit", /^7.*discarded/, (e) => Object.assign(ofKind(e, "portable").home ?? {}, { notes: "" })],
  ["an open entrance", /^8/, (e) => Object.assign(e.trespasses[0] ?? {}, { code: "200" })],
])("the checks would notice %s", (_, breach, spoil) => {
  const evidence = structuredClone(outcome.evidence);
  spoil(evidence);
  expect(judge(evidence).breaches).toContainEqual(expect.stringMatching(breach));
});
