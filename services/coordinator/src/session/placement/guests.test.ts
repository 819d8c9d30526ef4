import type { NodeProfile } from "@baton/protocol";
import { expect, test } from "vitest";
import type { SessionEdit } from "../edit.ts";
import type { SessionState } from "../state.ts";
import { node, Scenario } from "../testing.ts";
import { assignmentOf } from "./control.ts";

const confining = { hasSandbox: true, os: "linux x64" };

function change(scenario: Scenario, access: Partial<SessionState["access"]>) {
  scenario.decide((tx) => Object.assign((tx.sessions.get("s") as SessionEdit).session.access, access));
}

function isGuest(scenario: Scenario) {
  const tx = scenario.begin();
  return assignmentOf(tx.sessions.get("s") as SessionEdit, tx).isGuest;
}

test.each<[Partial<NodeProfile>, object, boolean | string]>([
  [confining, {}, true],
  [{ trustsGuests: true }, {}, false],
  [{ os: "linux x64" }, {}, "can't confine other users' sessions"],
  [{ ...confining, capabilities: ["link-2"] }, {}, "too old for confining"],
  [confining, { workspace: { kind: "fixed", node: "a", dir: "/srv" } }, "can't lend a directory"],
  [
    { ...confining, agents: [{ name: "codex", login: "yes" }] },
    { settings: { agent: "codex" } },
    "can't lend the login",
  ],
])("a member's session on a server (%#)", (profile, create, expected) => {
  const scenario = new Scenario(create, [node("a", profile)]);
  change(scenario, { owner: "bo", ownerRole: "member" });
  scenario.type("go", "s", { userId: "bo", role: "member", userRole: "member" });
  if (typeof expected === "string") expect(scenario.view().waitingReason).toContain(expected);
  else expect([scenario.view().state, isGuest(scenario)]).toEqual(["running", expected]);
});

test("an operator's running session is assigned anew, as a guest, once another user may write to it", () => {
  const scenario = new Scenario({}, [node("a", confining)]);
  scenario.type("go");
  expect(isGuest(scenario)).toBe(false);
  change(scenario, { shares: [{ user: "bo", write: true }] });
  expect(scenario.stored().session.assignment.holder?.handOff).toBeDefined();
  scenario.append([], { release: true, handedOff: true });
  expect([scenario.view().state, isGuest(scenario)]).toEqual(["running", true]);
  expect(scenario.stored().session.assignment.holder?.handOff).toBeUndefined();
});

test("a node that is too old for deny rules gets no session that has one", () => {
  const scenario = new Scenario({ settings: { deny: ["bash"] } }, [
    node("a", { version: "0.1.1", capabilities: ["link-2"] }),
  ]);
  scenario.type("go");
  expect(scenario.view().waitingReason).toContain("too old for deny rules");
  scenario.type("/permissions forget bash");
  expect(scenario.view().state).toBe("running");
});
