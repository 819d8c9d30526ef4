import { expect, test } from "vitest";
import { node, Scenario } from "../session/testing.ts";
import { fromRow, toRow } from "./session-row.ts";

function stateAfter(lines: string[], nodes = [node("a")]) {
  const scenario = new Scenario({}, nodes);
  for (const line of lines) scenario.type(line);
  return scenario.stored().session;
}

const running = stateAfter(["go", "/queue more"]);
const waiting = stateAfter(["go"], []);

test.each([stateAfter([]), running, waiting])(
  "a session that is $status.state is read as it was written",
  (session) => {
    expect(fromRow(toRow(session))).toEqual(session);
  },
);

test("fields that a later version added are written back", () => {
  const row = toRow(running);
  const detail = JSON.parse(row.detail);
  const later = { ...detail, owner: "u", meta: { ...detail.meta, colour: "red" }, turn: { ...detail.turn, tries: 2 } };
  expect(JSON.parse(toRow(fromRow({ ...row, detail: JSON.stringify(later) })).detail)).toEqual(later);
});

test("a later format is refused by name", () => {
  expect(() => fromRow({ ...toRow(running), detail: '{"format": 99}' })).toThrow("Upgrade Baton");
});

/** As JSON holds them, without the fields that are undefined. */
const options = JSON.parse(JSON.stringify(running.options));
const flat = {
  ...options,
  ...{ title: "go", platform: "", createdAtMs: 1, waitingReason: "", inbox: [], pending: [], children: [], turn: 3 },
  ...{ boot: 7, handOff: false, releasedEpoch: 0, releasedBy: "", moveTo: "", nodeId: "a", visited: ["a"] },
  ...{ site: "owned", arrivalEpoch: 1, hasBackground: false, treeVersion: 2, checkpointProblem: "" },
};
const openTurn = { after: 4, itemId: "i", unattended: false, traceparent: "", acceptedAtMs: 1 };

test.each<[string, columns: object, detail: object, state: object]>([
  [
    "handing off",
    { holder: "a" },
    { openTurn, handOff: true, handOffByMs: 9 },
    {
      turn: { number: 3, open: openTurn },
      assignment: { holder: { nodeId: "a", boot: 7, handOff: { byMs: 9 } } },
      files: { handedOff: false, treeVersion: 2 },
    },
  ],
  [
    "between nodes",
    { holder: null, state: "waiting", line: "l" },
    { openTurn, handOff: true, leftBy: "drained", waitingReason: "full", releasedEpoch: 2, releasedBy: "a" },
    {
      status: { state: "waiting", reason: "full", line: "l" },
      turn: { open: { leftBy: "drained" } },
      assignment: { holder: null, lastRelease: { epoch: 2, nodeId: "a" } },
      files: { handedOff: true },
    },
  ],
  [
    "idle",
    { holder: null, state: "idle" },
    { lastDone: "failed", hasBackground: true },
    { meta: { title: "go" }, options, turn: { lastDone: "failed" }, files: { hasBackground: true } },
  ],
])("a row of Baton 0.1.0 that is %s", (_, columns, detail, state) => {
  const session = fromRow({ ...toRow(running), ...columns, detail: JSON.stringify({ ...flat, ...detail }) });
  expect(session).toMatchObject(state);
  expect(Object.keys(session).sort()).toEqual(Object.keys(running).sort());
});
