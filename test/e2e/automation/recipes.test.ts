import { execFile } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { batonPath, cleanEnv, projectRoot } from "../../support/baton.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { giteaPath } from "../../support/programs.ts";
import { type Gitea, startGitea } from "../../support/servers/gitea.ts";
import { startReceiver } from "../../support/servers/receiver.ts";
import { bash } from "../../support/sessions.ts";

/** The commands under each heading of the page. */
const [setUp = "", nightly = "", fromIssue = "", inCi = ""] = readFileSync(join(projectRoot, "docs/recipes.md"), "utf8")
  .split(/^## /m)
  .map((part) => Array.from(part.matchAll(/^```sh\n(.*?)^```/gms), ([, code]) => code).join(""));

const project = {
  "package.json": JSON.stringify({ scripts: { test: "grep -q right answer.txt" }, dependencies: { pad: "1.0.0" } }),
  ".npmrc": "offline=true\nupdate-notifier=false\n",
  "answer.txt": "right\n",
};

describe.skipIf(!giteaPath)("the recipes", () => {
  let cluster: Cluster;
  let gitea: Gitea;
  let clone: string;
  let env: NodeJS.ProcessEnv;
  const shell = (script: string, more = {}) =>
    promisify(execFile)("bash", ["-ec", script], { cwd: clone, env: { ...env, ...more } });
  const pullRequests = () => gitea.api("GET", "/repos/team/app/pulls");

  beforeAll(async () => {
    [cluster, gitea] = await Promise.all([startCluster({ nodes: { a: [] }, direct: true }), startGitea()]);
    const REPO = await gitea.createRepository("app", project);
    const bin = cluster.directory();
    symlinkSync(batonPath, join(bin, "baton"));
    const PATH = [bin, dirname(process.execPath), process.env.PATH].join(delimiter);
    const home = { BATON_HOME: cluster.homeOf("laptop"), BATON_TOKEN: cluster.token, TMPDIR: cluster.directory() };
    env = { ...cleanEnv(), ...home, PATH, REPO, FORGE_TOKEN: gitea.token };
    clone = cluster.directory();
    await shell('git -c "http.extraHeader=Authorization: token $FORGE_TOKEN" clone -q "$REPO" .');
  });
  afterAll(() => Promise.all([cluster?.stop(), gitea?.stop()]));

  test("an issue that Gitea announces becomes a pull request, and its link is sent", async () => {
    const receiver = await startReceiver();
    await shell(setUp, { SLACK_WEBHOOK_URL: receiver.url });
    cluster.model.script = steps({ calls: [bash("echo 'right, and fixed' > answer.txt")] }, "Fixed it.");
    const [, url, secret] = /URL +(\S+)\nSecret +(\S+)/.exec((await shell(fromIssue)).stdout) ?? [];
    const hook = (config: object) =>
      gitea.api("POST", "/repos/team/app/hooks", { type: "gitea", active: true, events: ["issues"], config });
    await hook({ url, secret, content_type: "json" });
    await gitea.api("POST", "/repos/team/app/issues", { title: "The answer is incomplete" });

    const { json } = await eventually(() => receiver.received[0]);
    const [pullRequest] = await pullRequests();
    expect(json).toMatchObject({ type: "session.completed", data: { pullRequestUrl: pullRequest?.html_url } });
    expect(cluster.model.requests[0]?.messages.map(({ text }) => text).join()).toContain("The answer is incomplete");
    expect(await gitea.api("GET", `/repos/team/app/pulls/${pullRequest.number}/files`)).toMatchObject([
      { filename: "answer.txt" },
    ]);

    // Gitea signs a form otherwise than JSON, and tells of a closed issue too.
    const { triggers } = cluster.client.api;
    const form = await triggers.add({ name: "form", run: { text: "Look" } });
    cluster.model.script = () => "Seen.";
    await hook({ url: form.url, secret: form.secret, content_type: "form" });
    await gitea.api("PATCH", "/repos/team/app/issues/1", { state: "closed" });
    const { event } = await eventually(async () => {
      const [firing] = (await triggers.get({ name: "form" })).firings;
      return firing?.session?.lastDone ? firing : undefined;
    });
    expect(event).toBe("issues.closed");
    expect((await triggers.get({ name: "fix" })).firings).toHaveLength(1);
  });

  test("the nightly update opens a pull request, and can be pulled onto a branch", async () => {
    cluster.model.script = steps({ calls: [bash("sed -i s/1.0.0/1.1.0/ package.json")] }, "Updated pad.");
    const { stdout } = await shell(nightly);
    expect(stdout).toMatch(/^\+.*"pad":"1.1.0"/m);
    const { firings } = await cluster.client.api.schedules.get({ name: "deps" });
    expect(firings[0]?.session).toMatchObject({
      verdict: { passed: true },
      pullRequest: { url: (await pullRequests())[0].html_url },
    });
    expect((await shell("git status --short --branch")).stdout).toBe("## main...origin/main\n");
  });

  test("the step in CI fails on a bug, and a job that is run again asks nothing", async () => {
    cluster.model.script = () => JSON.stringify({ bugs: ["It is off by one."] });
    const failure = { code: 1, stdout: "It is off by one.\n", stderr: expect.stringContaining("Go on with") };
    await expect(shell(inCi)).rejects.toMatchObject(failure);
    const asked = cluster.model.requests.length;
    await expect(shell(inCi)).rejects.toMatchObject(failure);
    expect(cluster.model.requests).toHaveLength(asked);
  });
});
