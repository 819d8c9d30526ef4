import { Placement, Settings } from "@baton/protocol";
import { expect, test } from "vitest";
import { firstUser, ownedBy } from "../access.ts";
import { blankSession } from "../create.ts";
import type { NodeState } from "../fleet.ts";
import type { FilesState, Location, Options } from "../state.ts";
import { node } from "../testing.ts";
import { place } from "./place.ts";

type Asked = Partial<Options & Location & FilesState>;

const settings = (more = {}) => ({ settings: Settings.create({ model: "relayed/m", permissions: "ask", ...more }) });
const asks = (placement: Partial<Placement>) => ({ placement: Placement.create(placement) });
const ranOn = (name: string) => ({ node: name, nodeId: name });
const inPlace = (kind: "fixed" | "portable") => ({
  workspace: { kind, node: "a", dir: "/w" },
  site: "home" as const,
  treeVersion: 1,
  ...ranOn("a"),
});
const claude = (more = {}) => settings({ agent: "claude", model: "", ...more });
const has = (login: "yes" | "no" | "unknown", ...names: string[]) => ({
  agents: names.map((name) => ({ name, login })),
});
const offline = { standing: "silent" } as const;

function choose(needs: Asked, nodes: NodeState[]) {
  const chosen = {
    ...settings(),
    ...asks({}),
    workspace: { kind: "scratch", node: "", dir: "" },
    busyMode: "queue",
  } as const;
  const { access, options, location, files } = blankSession("s", ownedBy(firstUser), chosen, 0);
  const parts = {
    access,
    options: { ...options, ...needs },
    location: { ...location, ...needs },
    files: { ...files, ...needs },
  };
  const choice = place(parts, { nodes, relayed: ["relayed"] });
  return choice.nodes[0]?.name ?? choice.reason;
}

test.each<[string, Asked, NodeState[], string]>([
  ["servers before laptops", {}, [node("a", { kind: "local" }), node("b", {}, { running: 3 })], "b"],
  ["then the least loaded share", {}, [node("a", {}, { running: 1 }), node("b", { slots: 100 }, { running: 2 })], "b"],
  ["the preferred node, even a laptop", asks({ preferNode: "a" }), [node("a", { kind: "local" }), node("b")], "a"],
  ["the last node before the preferred", { ...asks({ preferNode: "a" }), ...ranOn("b") }, [node("a"), node("b")], "b"],
  ["another when the preferred is away", asks({ preferNode: "a" }), [node("a", {}, offline), node("b")], "b"],
  ["a node with its own provider", settings({ model: "own/m" }), [node("a"), node("b", { providers: ["own"] })], "b"],
  ["a node with the agent, and no model", claude(), [node("a"), node("b", has("unknown", "claude"))], "b"],
  ["with a model, the agent needs no login", claude({ model: "relayed/m" }), [node("a", has("no", "claude"))], "a"],
  [
    "a node that has the fallback too",
    claude({ fallback: ["codex", "relayed/m"] }),
    [node("a", has("yes", "claude")), node("b", has("yes", "claude", "codex"), { running: 3 })],
    "b",
  ],
  ["a portable directory leaves a lost node", inPlace("portable"), [node("a", {}, offline), node("b")], "b"],
  [
    "background commands don't hold it on a draining node",
    { ...ranOn("a"), hasBackground: true },
    [node("a", {}, { draining: true }), node("b")],
    "b",
  ],
])("chooses: %s", (_, needs, nodes, chosen) => {
  expect(choose(needs, nodes)).toBe(chosen);
});

test.each<[Asked, NodeState[], string]>([
  [
    asks({ labels: { gpu: "1" } }),
    [node("a"), node("b"), node("c", {}, offline)],
    "3 nodes: 2 lack label gpu=1, 1 offline",
  ],
  [
    settings({ permissions: "sandboxed" }),
    [node("a"), node("b", { maxPermissions: "edit" })],
    "1 lacks a sandbox, 1 allows at most edit",
  ],
  [asks({ node: "a" }), [node("a", {}, offline), node("b")], "a is offline"],
  [inPlace("fixed"), [node("a", {}, { draining: true }), node("b")], "its directory is fixed on a"],
  [inPlace("portable"), [node("a", {}, { running: 4 }), node("b")], "a is full"],
  [{ ...inPlace("portable"), treeVersion: 0 }, [node("a", {}, offline), node("b")], "not yet been copied"],
  [{ ...ranOn("a"), checkpointProblem: "too big" }, [node("a", {}, offline), node("b")], "too big"],
  [{ ...ranOn("a"), hasBackground: true }, [node("a", {}, { running: 4 }), node("b")], "background commands"],
  [claude(), [node("a"), node("b", has("no", "claude"))], "1 lacks the agent claude, 1 not logged in to claude"],
  [{}, [node("a", { version: "0.1.0", capabilities: [] })], "too old for this cluster's protocol (upgrade Baton on a)"],
  [{}, [node("a", { capabilities: [] }, offline)], "1 offline"],
  [{}, [], "no node has joined"],
])("waits, and says why (%#)", (needs, nodes, reason) => {
  expect(choose(needs, nodes)).toContain(reason);
});
