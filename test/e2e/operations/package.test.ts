import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { readLogin } from "@baton/client";
import { parseToken } from "@baton/protocol";
import { expect, onTestFinished, test } from "vitest";
import manifest from "../../../package.json" with { type: "json" };
import { pdfOf, png } from "../../../packages/tools/src/testing.ts";
import { cleanEnv, emptyHome, projectRoot } from "../../support/baton.ts";
import { startModel, steps } from "../../support/model/model.ts";
import { Running } from "../../support/processes.ts";
import { bash, read } from "../../support/sessions.ts";

const program = `
import { type Client, connect } from "baton";

const client: Client = connect();
for await (const event of client.run({ text: "List the files.", session: { settings: { permissions: "full" } } })) {
  if (event.type === "tool_result") console.log(event.status);
  if (event.type === "done") console.log(event.reason);
}
client.close();
`;

test("the packed package runs a turn outside the checkout, for a typed program that imports it", async () => {
  const project = mkdtempSync(join(tmpdir(), "baton-consumer-"));
  const unpack = (name: string, bytes: Buffer) => `echo ${bytes.toString("base64")} | base64 -d > ${name}`;
  const files = bash(`${unpack("a.pdf", pdfOf(["One"]))}; ${unpack("a.png", png)}`);
  // These tools need a binary or a worker beside the bundle.
  const calls = [files, { name: "glob_files", input: { pattern: "*" } }, read("a.pdf"), read("a.png")];
  const model = await startModel(steps({ calls }, "None."));
  onTestFinished(() => model.close().then(() => rmSync(project, { recursive: true })));
  const env = { ...cleanEnv(), HOME: emptyHome, BATON_HOME: project };
  const run = async (command: string, ...args: string[]) =>
    (await promisify(execFile)(command, args, { cwd: project, env })).stdout;

  // Laid out as npm would install it, with links in place of downloads: nothing but its declared dependencies.
  await run("tar", "-xzf", (await run("npm", "pack", "--silent", "--ignore-scripts", projectRoot)).trim());
  for (const name of [...Object.keys(manifest.dependencies), "@types/node"]) {
    const link = join(project, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(projectRoot, "node_modules", name), link);
  }
  renameSync(join(project, "package"), join(project, "node_modules/baton"));

  writeFileSync(join(project, "config.yaml"), JSON.stringify(model.config));
  const up = new Running("baton up", join(project, "node_modules/baton/bin/baton.js"), ["up", "--port", "0"], { env });
  onTestFinished(() => up.dispose());

  const tsc = [
    join(projectRoot, "node_modules/.bin/tsc"),
    "--strict",
    "--module",
    "nodenext",
    "--types",
    "node",
  ] as const;
  writeFileSync(join(project, "good.mts"), program);
  writeFileSync(join(project, "bad.mts"), program.replace("event.reason", "event.callId"));
  await expect(run(...tsc, "good.mts", "bad.mts")).rejects.toMatchObject({
    stdout: expect.stringMatching(/^bad\.mts.*'callId' does not exist.*\n$/),
  });

  await up.waitFor("Press Ctrl-C to stop");
  expect(await run(process.execPath, "good.mjs")).toBe(`${"success\n".repeat(calls.length)}completed\n`);

  const token = readLogin(project) as string;
  const page = await fetch(parseToken(token).url, { headers: { authorization: `Bearer ${token}` } });
  expect(await page.text()).toMatch(/<script type="module".* src="\/assets\//);
});
