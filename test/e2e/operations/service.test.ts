import { chmodSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { parse } from "plist";
import { describe, expect, test } from "vitest";
import { launchdPlist } from "../../../services/cli/src/stack/service/files.ts";
import { useMachines } from "../../support/machines.ts";

const machines = useMachines();
const awkward = 'note=50% "of" $HOME <&>';

describe.runIf(process.platform === "linux")("with a stand-in for systemctl", () => {
  const calls = join(machines.root, "calls");
  chmodSync(machines.file("systemctl", `#!/bin/sh\necho "$*" >> '${calls}'`), 0o755);
  const env = { PATH: machines.root + delimiter + process.env.PATH, XDG_CONFIG_HOME: join(machines.root, "config") };

  test("install writes a unit and starts it, and remove undoes that", async () => {
    const said = await machines.output("box", ["service", "install", "join", "--label", awkward], { env });
    const [, name, unit = ""] = /^Started (\S+), from (.+)/.exec(said) ?? [];
    expect(readFileSync(unit, "utf8")).toContain(String.raw`"join" "--label" "note=50%% \"of\" $$HOME <&>"`);
    expect(statSync(join(machines.homeOf("box"), "service.env")).mode & 0o777).toBe(0o600);
    await machines.output("box", ["service", "remove", "join"], { env });
    expect(existsSync(unit)).toBe(false);
    const expected = ["daemon-reload", `enable ${name}`, `restart ${name}`, `disable --now ${name}`];
    expect(readFileSync(calls, "utf8")).toBe(expected.map((call) => `--user ${call}\n`).join(""));
  });

  test("with no command it runs what the home runs, and keeps login links out of the journal", async () => {
    const unit = () => machines.output("joined", ["service", "install", "--print"]);
    expect(await unit()).toMatch(/baton\.js" "up"\n.*"BATON_NO_LOGIN_LINK=1"/s);
    mkdirSync(machines.homeOf("joined"), { recursive: true });
    writeFileSync(join(machines.homeOf("joined"), "node.json"), "{}");
    expect(await unit()).toContain('baton.js" "join"\n');
  });

  test.each([
    [["up", "--prot", "1"], "--prot"],
    [["up", "--port", "x"], "whole number"],
    [["up", "--database-url", "postgres://me:secret@db/baton"], "service.env"],
  ])("install %j is refused", async (args, message) => {
    const refused = await machines.run("box", ["service", "install", ...args], { env });
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});

test("a launchd job keeps its arguments as they are", () => {
  const service = { name: "baton-join", role: "join" as const, command: ["node", awkward], directory: "/", env: {} };
  expect(parse(launchdPlist(service, "/log"))).toMatchObject({
    Label: "baton-join",
    ProgramArguments: ["node", awkward],
  });
});
