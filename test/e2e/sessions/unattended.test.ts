import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer, request as httpRequest, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { testAgent } from "../../support/acp-agent.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import type { ScriptRequest, Step } from "../../support/model/model.ts";
import { giteaPath } from "../../support/programs.ts";
import { type Gitea, startGitea } from "../../support/servers/gitea.ts";
import { bash, begin, gate, ofType, untilExists } from "../../support/sessions.ts";

let cluster: Cluster;
let gitea: Gitea;

/** A prompt is a script: round N runs its Nth line if that begins with "$ ", and otherwise says it. "MODEL: " limits a line to one model. */
function script({ prompt, round, body }: ScriptRequest): Step {
  const lines = prompt.split("\n").filter((line) => !/^\w+: /.test(line) || line.startsWith(`${body.model}: `));
  const line = (lines[round] ?? "Done.").replace(/^\w+: /, "");
  return line.startsWith("$ ") ? { calls: [bash(line.slice(2))] } : line;
}

beforeAll(async () => {
  const config = { agents: { helper: testAgent("helper") }, web_fetch: { allow_hosts: ["127.0.0.1"] } };
  [cluster, gitea] = await Promise.all([
    startCluster({ script, config, nodes: { a: [], b: ["--root", import.meta.dirname] } }),
    giteaPath ? startGitea() : (undefined as never),
  ]);
});
afterAll(() => Promise.all([cluster?.stop(), gitea?.stop()]));

const run = (flags: string[], ...lines: string[]) =>
  cluster.baton(["run", "--permissions", "full", ...flags, lines.join("\n")]);
const idIn = ({ stderr }: { stderr: string }) => /--session (\w+)/.exec(stderr)?.[1] as string;
const show = async (id: string) => JSON.parse((await cluster.baton(["session", "show", id, "--json"])).stdout);
const ended = (sessionId: string) =>
  eventually(async () => {
    const session = await cluster.client.api.sessions.get({ sessionId });
    return session.state === "idle" ? session : undefined;
  });
const lastSent = () => JSON.stringify(cluster.model.requests.at(-1)?.body);
const git = (cwd: string, ...args: string[]) =>
  execFileSync("git", ["-c", "user.name=T", "-c", "user.email=t@example.com", ...args], {
    cwd,
    encoding: "utf8",
    stdio: "pipe",
  }).trim();

describe("a check", () => {
  test("goes back to the agent with its output until it passes, without an approval", async () => {
    const flags = ["--scratch", "--check", "cat fixed", "--permissions", "edit", "--allow", "bash(touch fixed)"];
    const result = await run(flags, "All done.", "$ touch fixed", "Now it is.");
    expect(result).toMatchObject({ code: 0, stdout: "Now it is.\n" });
    expect((await cluster.baton(["session", "list"])).stdout).toMatch(/STATE +CHECK.*idle +passed/s);
    expect(lastSent()).toContain("cat: fixed: No such file");
    expect(await show(idIn(result))).toMatchObject({
      verdict: { passed: true, tries: 2 },
      settings: { maxRounds: 200 },
    });
  });

  test("that never passes fails the turn", async () => {
    const { code, stdout } = await run(["--scratch", "--check", "false", "--check-tries", "2", "--json"], "Done.");
    const events = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(ofType(events, "checked")).toMatchObject([
      { passed: false, tries: 1 },
      { passed: false, tries: 2 },
    ]);
    expect([code, ofType(events, "done")[0]?.reason]).toEqual([1, "failed"]);
  });

  test("that is interrupted has not passed", async () => {
    const marker = join(cluster.directory(), "go");
    const window = await begin(cluster.client, "Done.", {
      settings: { check: `${untilExists(marker)}; false`, checkTries: 1 },
      busyMode: "interrupt",
    });
    await window.prints("started");
    await window.send("One more thing.");
    await window.seen("call_started", 2);
    writeFileSync(marker, "");
    expect(await window.becomes("idle")).toMatchObject({ lastDone: "failed", verdict: { passed: false, tries: 1 } });
  });
});

test("an outside agent is held to the check and the schema", async () => {
  const schema = join(cluster.directory(), "schema.json");
  writeFileSync(
    schema,
    `\ufeff${JSON.stringify({ type: "object", required: ["n"], properties: { n: { type: "integer" } } })}\r\n`,
  );
  const replies: Step[] = [
    '{"n": "one"}',
    '{"n": 1}',
    { calls: [bash("touch fixed")] },
    'Here:\n```json\n{"n": 2}\n```',
  ];
  cluster.model.script = () => replies.shift() ?? "No.";
  try {
    const flags = ["--scratch", "--agent", "helper", "--model", "scripted/test", "--output-schema", schema];
    expect(await run([...flags, "--check", "test -e fixed"], "Count.")).toMatchObject({
      code: 0,
      stdout: '{"n": 2}\n',
    });
    expect(lastSent()).toMatch(/JSON Schema.*\/n must be integer.*test -e fixed/);
    expect(await run(flags, "Count.")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("it is not JSON"),
    });
  } finally {
    cluster.model.script = script;
  }
});

test("the cluster keeps the deadline of a detached turn, whether it runs or waits", async () => {
  const detach = async (...flags: string[]) =>
    (await run(["--scratch", "--detach", "--timeout", "1s", ...flags], "$ sleep 600")).stdout.trim();
  for (const id of await Promise.all([detach(), detach("--label", "gpu=1")])) {
    expect((await ended(id)).lastDone).toBe("failed");
    expect(ofType((await cluster.client.archive(id)).records, "error")).toMatchObject([{ code: "timeout" }]);
  }
});

describe("attempts", () => {
  test("the first to pass wins, the rest stop, and the session goes on with its files", async () => {
    const dir = cluster.directory();
    writeFileSync(join(dir, "given"), "given\n");
    const flags = [
      "--send",
      dir,
      "--attempts",
      "3",
      "--model",
      "scripted/slow,scripted/right",
      "--model",
      "scripted/wrong",
    ];
    const result = await run(
      [...flags, "--check", "cmp given made", "--check-tries", "1"],
      "slow: $ sleep 600",
      "right: $ cp given made",
      "wrong: $ touch made",
      "Copied.",
    );
    expect(result).toMatchObject({ code: 0, stdout: "Copied.\n" });
    const id = idIn(result);
    const { attempts, verdict } = await ended(id);
    expect([attempts.map(({ won }) => won), verdict?.passed]).toEqual([[false, true, false], true]);
    const sessions = await Promise.all(attempts.map(({ sessionId }) => ended(sessionId)));
    expect(sessions[0]).toMatchObject({ lastDone: "stopped", attemptOf: expect.stringContaining(id), parentId: "" });
    expect(new Set(sessions.map(({ node }) => node)).size).toBe(2);
    expect((await cluster.baton(["files", "pull", id])).code).toBe(0);
    expect(readFileSync(join(dir, "made"), "utf8")).toBe("given\n");
    expect(await run(["--session", id], "$ cat made", "Read.")).toMatchObject({ code: 0, stdout: "Read.\n" });
  });

  test("if none passes, the turn fails", async () => {
    const { code, stderr } = await run(
      ["--scratch", "--attempts", "2", "--check", "false", "--check-tries", "1"],
      "Done.",
    );
    expect([code, stderr]).toEqual([1, expect.stringMatching(/The check failed.*Of 2 attempts, none passed/s)]);
  });

  test("without a check they are compared, and each can go on", async () => {
    const file = join(cluster.directory(), "notes.txt");
    writeFileSync(file, "what the attachment says");
    const flags = ["--scratch", "--attempts", "2", "--model", "scripted/one,scripted/two", "--attach", file];
    const result = await run(flags, "one: $ seq 3 > f", "two: $ seq 5 > f; touch g");
    expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(/Attempt 1.*Done.*Attempt 2/s) });
    expect(lastSent()).toContain("what the attachment says");
    const { stdout } = await cluster.baton(["session", "show", idIn(result)]);
    expect(stdout).toMatch(/scripted\/one +completed +1 file, \+3 -0 .*\n.*scripted\/two +completed +2 files, \+5 -0/);
    const { attempts } = await show(idIn(result));
    expect((await run(["--session", attempts[1].sessionId, "--check", "test -e g"], "Fine.")).code).toBe(0);
  });
});

describe("a repository on the node's disk", () => {
  function repository() {
    const dir = cluster.directory();
    git(dir, "init", "-b", "main");
    writeFileSync(join(dir, "a.txt"), "a\n");
    git(dir, "add", ".");
    git(dir, "commit", "-m", "Begin");
    return dir;
  }

  test("gets the branch, and the work can be pulled onto one", async () => {
    const dir = repository();
    const result = await run(["--repo", `file://${dir}`, "--pr", "--node", "a"], "$ echo b > b.txt");
    expect(result.stderr).toContain("opens pull requests only on GitHub, Gitea and Forgejo");
    const id = idIn(result);
    expect(git(dir, "diff", "--name-only", "main", `baton/${id}`)).toBe("b.txt");
    expect((await cluster.baton(["files", "diff", id, "--name-status"])).stdout).toMatch(/^added +b.txt\n$/);
    expect((await cluster.baton(["files", "pull", id, dir, "--branch", "review"])).code).toBe(0);
    expect(git(dir, "diff", "--name-only", "main", "review")).toBe("b.txt");
  });

  test("obeys the node's roots", async () => {
    const { code, stderr } = await run(["--repo", `file://${repository()}`, "--node", "b"], "Hello.");
    expect([code, stderr]).toEqual([1, expect.stringMatching(/b: could not clone .* outside its roots/)]);
  });
});

describe.skipIf(!giteaPath)("on a real Gitea", () => {
  const pulls = (name: string) => gitea.api("GET", `/repos/team/${name}/pulls?state=all`);
  const fileAt = async (name: string, ref: string, path: string) =>
    atob((await gitea.api("GET", `/repos/team/${name}/contents/${path}?ref=${ref}`)).content);
  const secret = ["--repo-secret", "FORGE"];
  beforeAll(async () => void (await cluster.baton(["secret", "set", "FORGE"], { input: gitea.token })));

  type PassOn = (onAnswer?: () => void) => void;

  /** The repository's URL at a proxy. With `onAnswer`, Gitea's answer never reaches the node. */
  async function throughProxy(
    url: string,
    handle: (request: IncomingMessage, response: ServerResponse, passOn: PassOn) => unknown,
  ) {
    const proxy = createServer((request, response) => {
      const { method, headers } = request;
      const pass = (answer: IncomingMessage) =>
        answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
      handle(request, response, (onAnswer) =>
        request.pipe(httpRequest(gitea.url + request.url, { method, headers }, onAnswer ?? pass)),
      );
    }).listen(0, "127.0.0.1");
    onTestFinished(() => proxy.close().closeAllConnections());
    await once(proxy, "listening");
    return url.replace(gitea.url, `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`);
  }

  test("a guest can open no shell while its work is pushed", async () => {
    const [pushing, tried] = [gate(), gate()];
    const url = await gitea.createRepository("guest", { "a.txt": "a\n" });
    const repo = await throughProxy(url, async (request, _response, passOn) => {
      if (request.url?.includes("git-receive-pack")) {
        pushing.open();
        await tried.opened;
      }
      passOn();
    });
    const env = { BATON_TOKEN: (await cluster.client.api.users.add({ name: "guest" })).token };
    await cluster.baton(["secret", "set", "FORGE"], { env, input: gitea.token });
    const flags = ["--repo", repo, ...secret, "--pr", "--node", "a", "--permissions", "full", "--detach"];
    const id = (await cluster.baton(["run", ...flags, "$ touch b.txt"], { env })).stdout.trim();
    const shell = () => cluster.baton(["shell", id, "--", "ls"], { env });
    await pushing.opened;
    expect(await shell()).toMatchObject({ stdout: "", stderr: expect.stringContaining("is being pushed") });
    tried.open();
    expect(await ended(id)).toMatchObject({ lastDone: "completed", pullRequest: { number: 1 } });
    expect(await shell()).toMatchObject({ code: 0, stdout: "a.txt\nb.txt\n" });
  });

  test("attempts end in one pull request, though the node dies before it hears that it was opened", async () => {
    const url = await gitea.createRepository("once", { "a.txt": "a\n" });
    const opened = gate();
    let isOverloaded = true;
    const repo = await throughProxy(url, (request, response, passOn) => {
      if (isOverloaded) {
        isOverloaded = false;
        return response.writeHead(503).end();
      }
      return passOn(request.method === "POST" && request.url?.endsWith("/pulls") ? opened.open : undefined);
    });
    const flags = ["--repo", repo, ...secret, "--check", "test -e b.txt", "--attempts", "2", "--pr", "--detach"];
    const id = (await run(flags, "$ echo b > b.txt")).stdout.trim();
    await opened.opened;
    const { node } = await cluster.client.api.sessions.get({ sessionId: id });
    await cluster.restart(node);
    expect(await ended(id)).toMatchObject({ lastDone: "completed", pullRequest: { number: 1 } });
    expect(await pulls("once")).toMatchObject([{ body: expect.stringContaining("Passed") }]);
    expect(await gitea.api("GET", "/repos/team/once/pulls/1/commits")).toHaveLength(1);
  });

  test("a task becomes one checked pull request, through a failover, and a later turn updates it", async () => {
    const url = await gitea.createRepository("app", { "a.txt": "a\n" });
    const marker = join(cluster.directory(), "go");
    const check = `${untilExists(marker)}; test -e b.txt`;
    const flags = ["--repo", `${url}#main`, ...secret, "--check", check, "--pr", "--prefer-node", "a", "--detach"];
    const id = (await run(flags, "$ echo b > b.txt; env; cat .git/config", "I added b.")).stdout.trim();
    await eventually(async () => ofType((await cluster.client.archive(id)).records, "call_started").length === 2);
    await cluster.kill("a");
    await eventually(async () => (await cluster.client.api.sessions.get({ sessionId: id })).node === "b");
    writeFileSync(marker, "");
    const { pullRequest, verdict } = await ended(id);
    expect(verdict).toMatchObject({ passed: true, tries: 1 });
    const [pull] = await pulls("app");
    expect(pull).toMatchObject({
      html_url: pullRequest?.url,
      base: { ref: "main" },
      body: expect.stringMatching(/Passed.*echo b.*I added b/s),
    });
    expect(
      JSON.stringify([cluster.model.requests.map(({ body }) => body), await cluster.client.archive(id)]),
    ).not.toContain(gitea.token);
    expect(lastSent()).toContain(`url = ${url}`);

    const branch = pull.head.ref;
    await gitea.api("POST", "/repos/team/app/contents/theirs.txt", { branch, content: btoa("theirs") });
    await gitea.api("PATCH", `/repos/team/app/pulls/${pull.number}`, { body: `Looks good.\n\n${pull.body}` });
    expect((await run(["--session", id], "$ echo c > b.txt", "I changed b.")).code).toBe(0);
    expect(await cluster.baton(["pr", id])).toMatchObject({ code: 0, stdout: `${pull.html_url}\n` });
    expect(await pulls("app")).toMatchObject([{ body: expect.stringMatching(/^Looks good.*I changed b/s) }]);
    expect([await fileAt("app", branch, "b.txt"), await fileAt("app", branch, "theirs.txt")]).toEqual([
      "c\n",
      "theirs",
    ]);
  });

  test("a failed clone or push names the node and the credential, and the work is kept", async () => {
    const url = await gitea.createRepository("locked", { "a.txt": "a\n" });
    const refused = await run(["--repo", url, "--node", "b"], "Hello.");
    expect([refused.code, refused.stderr]).toEqual([
      1,
      expect.stringContaining("b has no login for 127.0.0.1 that may read"),
    ]);

    await gitea.api("PATCH", "/repos/team/locked", { private: false });
    await gitea.api("POST", "/repos/team/locked/branches", { new_branch_name: "release/1" });
    const { code, stderr } = await run(["--repo", `${url}#release/1`, "--node", "b", "--pr"], "$ touch b.txt");
    expect([code, stderr]).toEqual([1, expect.stringContaining("b has no login for 127.0.0.1 that may write")]);
    const id = /baton pr (\w+)/.exec(stderr)?.[1] as string;
    expect((await cluster.baton(["pr", id, ...secret])).code).toBe(0);
    expect(await pulls("locked")).toMatchObject([{ base: { ref: "release/1" } }]);
  });

  test("a node's own login serves its owner, large files too, and no other user", async () => {
    const url = await gitea.createRepository("own", { ".gitattributes": "*.bin filter=lfs -text\n" });
    const config = join(cluster.directory(), "gitconfig");
    git(
      cluster.root,
      "config",
      "-f",
      config,
      "credential.helper",
      `!f() { echo username=team; echo password=${gitea.token}; }; f`,
    );
    for (const [key, value] of Object.entries({ clean: "clean -- %f", process: "filter-process" }))
      git(cluster.root, "config", "-f", config, `filter.lfs.${key}`, `git-lfs ${value}`);
    await cluster.join("c", [], { env: { GIT_CONFIG_GLOBAL: config } });
    const pushed = await run(["--repo", url, "--node", "c", "--pr"], "$ echo large > data.bin");
    const branch = `baton/${idIn(pushed)}`;
    expect([await pulls("own"), await fileAt("own", branch, "data.bin")]).toMatchObject([
      [{}],
      expect.stringContaining("oid sha256"),
    ]);
    await run(["--repo", `${url}#${branch}`, "--node", "c"], "$ cat data.bin");
    expect(cluster.model.requests.at(-1)?.results).toEqual([expect.stringMatching(/^large/)]);

    const env = { BATON_TOKEN: (await cluster.client.api.users.add({ name: "ann" })).token };
    const asAnn = async (...flags: string[]) =>
      (await cluster.baton(["run", "--node", "c", "--permissions", "sandboxed", ...flags, "$ touch new"], { env }))
        .stderr;
    expect(await asAnn("--repo", url)).toContain("c lends its logins to no other user");
    expect(await asAnn("--repo", url.replace("127.0.0.1", "localhost"))).toContain("private address");
    expect(await asAnn("--repo", cluster.root)).toContain("not for other users' sessions");
    await cluster.baton(["secret", "set", "HERS"], { env, input: gitea.token });
    expect(await asAnn("--repo", url, "--repo-secret", "HERS", "--pr")).toContain("/team/own/pulls/2");
  });
});
