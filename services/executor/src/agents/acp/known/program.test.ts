import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findProgram, installDir, type Program } from "./program.ts";

test("an agent that runs on a fetched Node may read that Node's libraries", async () => {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "baton-test-")));
  onTestFinished(() => rmSync(home, { recursive: true }));
  const [node, modules] = [installDir(home, "node"), join(installDir(home, "agent"), "node_modules")];
  for (const file of [join(node, "env/bin/node"), join(node, "env/lib/libnode.so"), join(modules, "agent.js")]) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, "");
  }
  symlinkSync("env/bin", join(node, "bin"));
  const program = { name: "agent", command: "agent", entry: "agent.js", node: "22.0" } as Program;
  expect(await findProgram(program, { home, env: {} })).toMatchObject({
    command: join(node, "env/bin/node"),
    programFiles: [modules, join(node, "env")],
  });
});
