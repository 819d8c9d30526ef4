import { childIdOf } from "@baton/agent";
import { Action, type CreateRequest, type Loose, parseGitUrl, type Say, UserMessage } from "@baton/protocol";
import { expect, test } from "vitest";
import { firstUser } from "./access.ts";
import type { SessionEdit } from "./edit.ts";
import { perform } from "./inbox/perform.ts";
import { node, Scenario } from "./testing.ts";

const repo = (url: string, ref = "") => ({ workspace: { repo: { url, ref } } });

function say(scenario: Scenario, value: Loose<typeof Say>) {
  const action = Action.create({ kind: { $case: "say", value: { text: "Go.", mode: "queue", ...value } } });
  scenario.decide((tx) =>
    perform(tx.sessions.get("s") as SessionEdit, { action }, tx, { actor: firstUser, traceparent: "" }),
  );
}

test.each([
  ["https://me@git.example:8443/team/app.git", "https", "https://git.example:8443"],
  ["git@git.example:team/app.git", "ssh", "https://git.example"],
  ["ssh://git@git.example:2222/team/app", "ssh", "https://git.example"],
  ["file:///srv/app", "file", ""],
  ["/srv/my app", "file", ""],
])("%s is a repository", (url, transport, webOrigin) =>
  expect(parseGitUrl(url)).toMatchObject({ transport, webOrigin }),
);

test.each<[Loose<typeof CreateRequest>, RegExp]>([
  ...[
    "",
    "team/app",
    "ext::sh -c x",
    "--upload-pack=x:y",
    "ssh://-oProxyCommand=x/y",
    "htps://git.example/a",
    "https://git.example",
  ].map((url): [object, RegExp] => [repo(url), /not a repository's URL/]),
  [repo("https://me:hunter2@git.example/a"), /^(?!.*hunter2).*--repo-secret/],
  [repo("https://ghp_abc@github.com/a/b"), /^(?!.*ghp_).*--repo-secret/],
  [repo("/a", "--force"), /not the name of a branch/],
  [repo("/a", "a:refs/heads/main"), /not the name of a branch/],
  [{ settings: { pullRequest: true } }, /began with --repo/],
  [{ settings: { check: " " } }, /check is empty/],
  [{ settings: { checkTries: 2 } }, /goes with --check/],
  [{ settings: { check: "true", permissions: "read-only" } }, /runs no command/],
])("%j is refused before anything starts", (request, cause) => expect(() => new Scenario(request)).toThrow(cause));

test.each<[Loose<typeof CreateRequest>, Loose<typeof Say>, RegExp]>([
  [{ workspace: { kind: "fixed", node: "a", dir: "/x" } }, { attempts: { count: 2 } }, /--portable/],
  [{}, { attempts: { count: 2, agents: ["nobody"] } }, /No node can run nobody/],
  [{}, { attempts: { count: 1, agents: ["relayed/a", "relayed/b"] } }, /as many attempts/],
  [{}, { attempts: { count: 33 } }, /from 0 to 32/],
  [{ ...repo("/a"), settings: { pullRequest: true } }, { attempts: { count: 2 } }, /Without --check/],
  [{}, { timeoutMs: Number.NaN }, /timeout/],
])("in the session %j, the prompt %j is refused", (request, prompt, cause) =>
  expect(() => say(new Scenario(request), prompt)).toThrow(cause),
);

test.each([
  [{}, 25],
  [{ check: "true" }, 200],
  [{ pullRequest: true }, 200],
  [{ check: "true", maxRounds: 7 }, 7],
])("with %j a turn has %i rounds", (settings, rounds) => {
  expect(new Scenario({ ...repo("/a"), settings }).view().settings?.maxRounds).toBe(rounds);
});

test("a turn whose holder is silent at its deadline is failed without it", () => {
  const scenario = new Scenario({}, [node("a")]);
  say(scenario, { timeoutMs: 1 });
  scenario.changeNode("a", { standing: "silent" });
  expect(scenario.log.slice(-2)).toMatchObject([{ code: "timeout" }, { reason: "failed" }]);
  expect(scenario.stored().session.status.dueMs).toBeUndefined();
});

test("a prompt whose deadline passes in the queue never starts, and spares the turn before it", () => {
  const scenario = new Scenario();
  say(scenario, {});
  say(scenario, { timeoutMs: 1 });
  scenario.finish();
  expect(scenario.log.filter(({ type }) => type === "done")).toMatchObject([
    { reason: "completed" },
    { reason: "failed" },
  ]);
});

test("of attempts that pass, only the first wins, even if its parent's node is lost", () => {
  const scenario = new Scenario({ settings: { check: "true", maxCostUsd: 6 } });
  say(scenario, { attempts: { count: 2 } });
  const ids = ["c1", "c2"].map((callId) => {
    const childId = childIdOf("s", callId);
    scenario.append([
      {
        type: "subagent_started",
        callId,
        childId,
        attempt: UserMessage.create({ text: "Go.", attempts: { count: 2 } }),
      },
    ]);
    return childId;
  });
  expect(scenario.view(ids[0]).settings?.maxCostUsd).toBe(3);
  scenario.changeNode("a", { standing: "dead" });
  for (const id of ids.toReversed())
    scenario.append(
      [
        { type: "checked", passed: true },
        { type: "done", reason: "completed" },
      ],
      {},
      id,
    );
  expect(scenario.view()).toMatchObject({ node: "b", state: "running", attempts: [{ won: false }, { won: true }] });
});
