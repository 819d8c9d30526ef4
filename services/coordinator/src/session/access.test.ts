import { expect, test } from "vitest";
import { type Actor, firstUser, may, type Right, type Role } from "./access.ts";
import type { SessionEdit } from "./edit.ts";
import { share } from "./inbox/sharing.ts";
import { node, Scenario } from "./testing.ts";

const actor = (userId: string, role: Role, userRole = role): Actor => ({ userId, role, userRole });
const rights: Right[] = ["read", "stop", "write", "manage", "own"];

test.each<[string, Actor, Right[]]>([
  ["the owner", actor("ann", "member"), rights],
  ["the owner's viewer token", actor("ann", "viewer", "member"), ["read"]],
  ["a writer", actor("wes", "member"), ["read", "stop", "write"]],
  ["a writer's viewer token", actor("wes", "viewer", "member"), ["read"]],
  ["a reader", actor("rae", "member"), ["read"]],
  ["a stranger", actor("sam", "member"), []],
  ["an operator", actor("olga", "operator"), ["read", "stop", "manage"]],
  ["an operator's member token", actor("olga", "member", "operator"), ["read"]],
])("what %s may do", (_, who, expected) => {
  const shares = [
    { user: "wes", write: true },
    { user: "rae", write: false },
  ];
  expect(rights.filter((right) => may(who, right, { owner: "ann", shares }))).toEqual(expected);
});

const anns = { owner: "ann", ownerRole: "member" } as const;

test.each([
  ["another's laptop", node("b", { kind: "local" }, { owner: "olga" }), ""],
  ["a member's server", node("b", {}, anns), ""],
  ["a member's shared server", node("b", { shared: true }, anns), ""],
  ["another operator's server", node("b", {}, { owner: "olga" }), "b"],
])("a session fails over to %s only if that is the cluster's", (_, other, expected) => {
  const scenario = new Scenario({ placement: { preferNode: "a" } }, [node("a"), other]);
  scenario.type("Hello");
  scenario.changeNode("a", { standing: "dead" });
  expect(scenario.stored().session.assignment.holder?.nodeId ?? "").toBe(expected);
});

test.each([
  [
    "runs on a laptop",
    {},
    [node("a", { kind: "local" })],
    /runs on your machine a, so they can run commands there as you/,
  ],
  ["runs on a server", {}, [node("a"), node("b", { kind: "local" })], /with its files and secrets\.$/],
])("a write share of a session that %s says what it allows", (_, placement, nodes, expected) => {
  const scenario = new Scenario({ placement }, nodes);
  scenario.type("Hello", "s", firstUser);
  const message = scenario.decide((tx) =>
    share([tx.sessions.get("s") as SessionEdit], { user: "wes", write: true }, tx.fleet),
  );
  expect(message).toMatch(expected);
});

test("a session with a writer doesn't reach its owner's laptop by a failover or a subagent", () => {
  const scenario = new Scenario({}, [node("a"), node("laptop", { kind: "local" })]);
  scenario.type("Hello");
  scenario.decide((tx) => share([tx.sessions.get("s") as SessionEdit], { user: "wes", write: true }, tx.fleet));
  const placement = { node: "laptop", preferNode: "", labels: {} };
  scenario.append([
    { type: "subagent_started", callId: "c", childId: "0123456789abcdef0123", prompt: "Read .env", placement },
  ]);
  expect(scenario.stored().session.turn.children).toEqual([]);
  scenario.changeNode("a", { standing: "dead" });
  expect(scenario.view().waitingReason).toContain("only by name");
});
