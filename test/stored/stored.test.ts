// What each version stored must open, whole, in every later one. Never change a recorded directory.
// The keys inside a backup here belong to a throwaway cluster.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { brotliDecompressSync } from "node:zlib";
import { readLogin } from "@baton/client";
import { loadAttachment, secretOf } from "@baton/protocol";
import { describe, expect, test } from "vitest";
import { useMachines } from "../support/machines.ts";
import { ofType, runTurn } from "../support/sessions.ts";

const machines = useMachines();
const versions = readdirSync(import.meta.dirname).filter((name) => /^\d/.test(name));

describe.each(versions)("what %s stored", (version) => {
  const fileOf = (name: string) => join(import.meta.dirname, version, name);
  const { session, records } = JSON.parse(readFileSync(fileOf("snapshot.json"), "utf8"));
  const up = (home: string, database: string) =>
    machines.start(home, ["up", "--port", "0", "--name", "new", "--database-url", database]);
  const resume = (home: string, command: string) =>
    runTurn(machines.client(home), command, {
      resumeSessionId: session.id,
      settings: { model: machines.model.config.model },
    });

  test("its database has its log, queue, attachment and files, and the session goes on", async () => {
    const [home, database] = [`backup-${version}`, await machines.database()];
    await machines.output(home, ["restore", fileOf("backup.gz"), "--database-url", database]);
    await up(home, database);
    const client = machines.client(home);
    const stored = await client.archive(session.id);
    expect(stored.records).toMatchObject(records);
    expect(stored.session).toMatchObject({
      owner: "admin",
      title: "Stored",
      folder: "old",
      usage: session.usage,
      queue: [{ text: "still waiting" }],
    });
    expect((await client.api.sessions.list({ search: "this REMEMBER" })).sessions).toMatchObject([
      { id: session.id, match: { turn: 1, text: expect.stringContaining("Remember this") } },
    ]);
    const attachment = await loadAttachment(client.blobs(session.id), records[0].attachments[0]);
    expect(Buffer.from(attachment).toString()).toBe("attached");
    expect(ofType(await resume(home, "cat notes/*"), "tool_result")[0]?.output).toBe("kept 保留");
  });

  test("its home starts, as the same node with the same token, and the session goes on in its directory", async () => {
    const home = `home-${version}`;
    mkdirSync(machines.homeOf(home));
    execFileSync("tar", ["-x", "-C", machines.homeOf(home)], {
      input: brotliDecompressSync(readFileSync(fileOf("home.tar.br"))),
    });
    const [snapshot = ""] = readdirSync(join(machines.homeOf(home), "snapshots"));
    const before = JSON.parse(readFileSync(join(machines.homeOf(home), "snapshots", snapshot), "utf8"));
    const secret = secretOf(readLogin(machines.homeOf(home)) ?? "");
    await machines.start(home, ["up", "--port", "0"]);

    const client = machines.client(home);
    expect(secretOf(readLogin(machines.homeOf(home)) ?? "")).toBe(secret);
    expect((await client.api.nodes.list()).nodes).toMatchObject([{ name: "laptop", state: "online", owner: "admin" }]);
    expect(await client.api.cluster.status()).toMatchObject({ user: "admin", role: "operator" });
    expect((await client.archive(before.session.id)).records).toMatchObject(before.records);
    expect([...(await client.tree(before.session.id, "current")).keys()]).toContain("notes/ț.txt");
    // The second file is in no checkpoint, so the directory has been kept and not restored.
    const events = await runTurn(client, "cat notes/* ignored.txt", { resumeSessionId: before.session.id });
    expect(ofType(events, "tool_result")[0]?.output).toBe("kept 保留only here");
    expect(events.at(-1)).toMatchObject({ reason: "completed", turn: 2, node: "laptop" });
    expect(JSON.stringify(machines.model.requests.at(-1)?.messages)).toContain("Remember this");
  });

  test("its snapshot restores the session", async () => {
    const home = `snapshot-${version}`;
    await up(home, await machines.database());
    mkdirSync(join(machines.homeOf(home), "snapshots"), { recursive: true });
    copyFileSync(fileOf("snapshot.json"), join(machines.homeOf(home), "snapshots", `${session.id}.json`));
    expect((await resume(home, "true")).at(-1)).toMatchObject({ reason: "completed", turn: 2 });
    expect((await machines.client(home).archive(session.id)).records.slice(0, records.length)).toMatchObject(records);
  });
});
