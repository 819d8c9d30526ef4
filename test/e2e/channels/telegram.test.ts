import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@baton/client";
import { fromWireEvents, loadAttachment } from "@baton/protocol";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  addTelegram,
  callOf,
  channelWhere,
  obedient,
  pairOnTelegram,
  sessionOfChat,
} from "../../support/channels/channels.ts";
import { Telegram } from "../../support/channels/telegram.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { inspect } from "../../support/servers/postgres.ts";

let cluster: Cluster;
let telegram: Telegram;
let dir: string;

beforeAll(async () => {
  telegram = await new Telegram().start();
  cluster = await startCluster({ script: obedient });
  dir = cluster.directory();
  expect(await addTelegram(cluster, telegram, "--cwd", dir)).toMatchObject({
    code: 0,
    stdout: `The channel telegram is @baton_test_bot. Its sessions work in ${dir} on local.\n`,
  });
});

afterAll(async () => {
  await cluster?.stop();
  telegram.stop();
});

const pair = () => pairOnTelegram(cluster, telegram);
const sessionOf = (person: number) => sessionOfChat(cluster, "telegram", person);

describe.concurrent("quotes, albums and files", () => {
  test("a reply carries what it quotes, unless it is a command", async () => {
    const person = await pair();
    const reply_to_message = { message_id: 1, from: { is_bot: true }, text: "One.\nTwo." };
    telegram.say(person, "Why?", { reply_to_message, quote: { text: "Two." } });
    await telegram.received(person, "Two.\n\nWhy?");
    telegram.say(person, "/title Named", { reply_to_message });
    await telegram.received(person, "Title: Named");
  });

  test("an album is one prompt, though its items come in several polls", async () => {
    const person = await pair();
    const item = (name: string) => ({
      media_group_id: `album-${person}`,
      document: { file_id: telegram.upload(Buffer.from(name)), file_name: name },
    });
    const first = telegram.say(person, undefined, item("a.txt")) as { message: object };
    await eventually(() => telegram.delivered.has(first.message));
    telegram.say(person, undefined, { ...item("b.txt"), caption: "Compare" });
    await telegram.received(person, "Echo: Compare");
    const { records } = await cluster.client.archive((await sessionOf(person)).id);
    expect(records.filter(({ type }) => type === "user_message")).toMatchObject([
      { text: "Compare", attachments: [{ name: "a.txt" }, { name: "b.txt" }] },
    ]);
  });

  test("the images and documents that a reply names are sent, and only from the workspace", async () => {
    const person = await pair();
    for (const [name, content] of [
      ["chart.png", "PNG"],
      ["long.png", "too long"],
      ["notes.txt", "noted"],
    ] as const)
      writeFileSync(join(dir, name), content);
    telegram.say(person, `say ![](chart.png) [long](${dir}/long.png) [notes](notes.txt) ![](../outside.png)`);
    await telegram.received(person, "Can't send ../outside.png");
    telegram.say(person, "/file notes.txt");
    const uploads = () => telegram.uploads.filter(({ to }) => to === String(person));
    await eventually(() => uploads().length === 3);
    expect(uploads()).toMatchObject([
      { as: "photo", name: "chart.png", content: "PNG" },
      { as: "document", name: "long.png" },
      { as: "document", name: "notes.txt", content: "noted" },
    ]);
  });
});

async function ask(person: number, text: string, expected: string) {
  telegram.say(person, text);
  return telegram.received(person, expected);
}

describe.concurrent("a conversation", () => {
  test("runs in a session of origin platform, with the channel's flags", async () => {
    const person = await pair();
    await ask(person, "hello", "Echo: hello");
    expect(telegram.textsTo(person).slice(1)).toEqual(["Echo: hello"]);
    expect(await sessionOf(person)).toMatchObject({ origin: "platform", platform: "telegram", workspace: { dir } });
  });

  test("streams a draft, whose stop button ends the turn", async () => {
    const person = await pair();
    telegram.say(person, "ramble");
    await eventually(() => telegram.drafts.some(({ to, text }) => to === `${person}` && text === "Once upon a time"));
    await ask(person, "/q later", "Queued at position 1.");
    telegram.push({ stopped_message_generation: { chat: { id: person, type: "private" }, draft_id: 1 } });
    await telegram.received(person, "Stopped.");
  });

  test("keeps a long code block a code block in every part", async () => {
    const person = await pair();
    const lines = Array.from({ length: 500 }, (_, n) => `line_${n} = "😀" * ${n}`);
    await ask(person, `say \`\`\`py\n${lines.join("\n")}\n\`\`\``, "line_499");
    const parts = telegram.sent.filter(({ to, text }) => to === `${person}` && text.includes("line_"));
    expect(parts).toHaveLength(3);
    expect(parts.flatMap(({ text }) => text.trimEnd().split("\n"))).toEqual(lines);
    for (const { entities, text } of parts) {
      expect(entities).toEqual([{ type: "pre", language: "py", offset: 0, length: text.trimEnd().length }]);
    }
  });

  test("delivers Markdown that is broken, or that Telegram refuses", async () => {
    const person = await pair();
    await ask(person, "say a_b *c `d <e> & [f", "a_b *c `d <e> & [f");
    const refused = await ask(person, "say see [it](http://localhost:3000)", "see [it](http://localhost:3000)");
    expect(refused.entities).toEqual([]);
  });

  test("takes photos and files, and says when one is too large", async () => {
    const person = await pair();
    const document = {
      file_id: telegram.upload(Buffer.from("ărți")),
      file_name: "my notes.txt",
      mime_type: "text/plain",
    };
    telegram.say(person, undefined, { caption: "read", document });
    await telegram.received(person, "Echo: read");
    telegram.say(person, undefined, {
      photo: [{ file_id: "small" }, { file_id: telegram.upload(Buffer.from("large")) }],
    });
    telegram.say(person, undefined, {
      document: { file_id: telegram.upload(Buffer.alloc(21 << 20)), file_name: "a.zip" },
    });
    await telegram.received(person, "Can't get a.zip, so your message was not passed on.");

    const { id } = await sessionOf(person);
    const files = await eventually(async () => {
      const records = fromWireEvents((await cluster.client.api.sessions.read({ sessionId: id })).events);
      const found = records.flatMap((record) => (record.type === "user_message" ? record.attachments : []));
      return found.length === 2 ? found : undefined;
    });
    expect(files).toMatchObject([{ name: "my notes.txt" }, { mediaType: "image/jpeg" }]);
    const contents = await Promise.all(files.map((file) => loadAttachment(cluster.client.blobs(id), file)));
    expect(contents.map((bytes) => Buffer.from(bytes).toString())).toEqual(["ărți", "large"]);
  });

  test("approves by button, for the paired person alone and only once", async () => {
    const person = await pair();
    const prompt = await ask(person, callOf("bash", { command: "touch approved && echo made *x*" }), "Allow this?");
    expect(prompt.text).toContain("touch approved && echo made *x*");
    telegram.press(prompt, "Approve", 666);
    telegram.press({ ...prompt, to: "666" }, "Approve");
    await ask(person, "/usage", "input tokens");
    expect((await sessionOf(person)).state).toBe("needs_input");

    const press = telegram.press(prompt, "Approve");
    await telegram.received(person, "Result: made");
    expect(existsSync(join(dir, "approved"))).toBe(true);
    expect(telegram.answeredPresses).toContain(press);
    telegram.press(prompt, "Deny");
    await telegram.received(person, "no longer waits");
    expect(telegram.textsTo(666)).toEqual([]);
  });

  test("shows a subagent's approval", async () => {
    const person = await pair();
    const task = callOf("spawn_subagent", { prompt: callOf("bash", { command: "echo from-$((1+1))" }) });
    telegram.press(await ask(person, task, "Allow this?"), "Approve");
    await telegram.received(person, "Result: from-2");
  });

  test("answers a question by button", async () => {
    const person = await pair();
    const prompt = await ask(
      person,
      callOf("ask_user", { questions: [{ text: "How many?", options: ["2", "1"] }] }),
      "How many?",
    );
    telegram.press(prompt, "2");
    expect((await telegram.received(person, "Result:")).text).toMatch(/2$/);
  });

  test("has slash commands, and follows a session begun elsewhere", async () => {
    const person = await pair();
    await ask(person, "/Permisions@baton_test_bot", "Did you mean /permissions?");
    const other = await cluster.client.create({ title: "Quarterly report" });
    for await (const _ of cluster.client.run({ session: { resumeSessionId: other.id }, text: "first" }));
    await ask(person, "/sessions quarterly", `${other.id.slice(0, 8)} Quarterly report (idle)`);
    await ask(person, `/attach ${other.id.slice(0, 8)}`, "Echo: first");
    await cluster.client.send(other.id, "second");
    await telegram.received(person, "Echo: second");
    await ask(person, "/new", "Started session");
    expect(await sessionOf(person)).toMatchObject({ origin: "platform", head: 0, workspace: { dir } });
  });

  test("rewinds once it is told to go ahead, and follows a fork", async () => {
    const person = await pair();
    await ask(person, "one", "Echo: one");
    await ask(person, "two", "Echo: two");
    await eventually(async () => (await sessionOf(person)).state === "idle");
    await ask(person, "/rewind —conversation", "loses turn 2");
    await ask(person, "/rewind —conversation —yes", "--undo takes that back");
    const { id } = await sessionOf(person);
    await ask(person, "/fork 1 --yes", "Forked session");
    expect(await sessionOf(person)).toMatchObject({ forkedFrom: { sessionId: id, turn: 1 }, origin: "platform" });
    await ask(person, "three", "Echo: three");
    expect(telegram.textsTo(person).filter((text) => /^(Rewound|Echo: one)/.test(text))).toHaveLength(2);
  });

  test("starts afresh when its session is deleted", async () => {
    const person = await pair();
    await ask(person, "one", "Echo: one");
    await cluster.client.api.sessions.delete({ sessionId: (await sessionOf(person)).id });
    await telegram.received(person, "was deleted");
    await ask(person, "two", "Echo: two");
  });
});

describe("delivery", () => {
  test("waits out a 429, and handles a repeated update once", async () => {
    const person = await pair();
    let floods = 1;
    telegram.onSend = ({ text }) => (text === "Echo: flood" && floods-- > 0 ? "flood" : undefined);
    const update = telegram.say(person, "flood");
    await telegram.received(person, "Echo: flood");
    telegram.push(update);
    await ask(person, "next", "Echo: next");
    expect(
      telegram
        .textsTo(person)
        .filter((text) => text !== "Sent.")
        .slice(1),
    ).toEqual(["Echo: flood", "Echo: next"]);
  });

  test("doesn't repeat a reply whose outcome is unknown, but says so", async () => {
    const person = await pair();
    telegram.onSend = ({ text }) => (text === "Echo: lost" ? "break" : undefined);
    await ask(person, "lost", "may not have arrived");
    expect(telegram.textsTo(person).filter((text) => text === "Echo: lost")).toHaveLength(1);
    telegram.onSend = () => undefined;
    telegram.say(person, "/last");
    await eventually(() => telegram.textsTo(person).at(-1) === "Echo: lost");
  });
});

describe("access", () => {
  const newCode = async () => (await cluster.client.api.channels.pair({ name: "telegram" })).code;

  test("admits nobody by a used, expired or much guessed code, nor in a group", async () => {
    const { stdout } = await cluster.baton(["channel", "pair", "telegram", "--quiet"]);
    await ask(1, `/start ${stdout.toLowerCase()}`, "Paired");
    telegram.say(2, stdout);
    telegram.say(2, "hello");
    telegram.say(1, "in a group", { chat: { id: -5, type: "group" } });

    const expired = await newCode();
    const sql = inspect(cluster.databaseUrl);
    await sql`update channel_codes set expires_at_ms = expires_at_ms - 600000`.finally(() => sql.end());
    telegram.say(3, expired);
    await ask(1, "/mute", "are off");

    const code = await newCode();
    for (let guess = 0; guess < 5; guess++) telegram.say(4, `AAAA-AAA${guess}`);
    telegram.say(4, code);
    await ask(5, code, "Paired");
    expect([2, 3, 4, -5].flatMap((stranger) => telegram.textsTo(stranger))).toEqual([]);
    expect(cluster.model.requests.map(({ prompt }) => prompt)).not.toContain("in a group");
  });

  test("an unpaired chat is a stranger again", async () => {
    const [gone, kept] = [await pair(), await pair()];
    await channelWhere(cluster, "telegram", ({ unsent }) => unsent === 0);
    expect((await cluster.baton(["channel", "remove", "telegram", "--chat", `${gone}`])).code).toBe(0);
    telegram.say(gone, "after unpairing");
    await ask(kept, "still here", "Echo: still here");
    expect(cluster.model.requests.map(({ prompt }) => prompt)).not.toContain("after unpairing");
  });

  test("a viewer can list channels, and can't get at their state", async () => {
    const viewer = connect(await cluster.client.api.access.createToken({ role: "viewer" }));
    const { channels } = viewer.api;
    expect(JSON.stringify(await channels.list())).toMatch(/^(?!.*SECRET).*baton_test_bot/);
    for (const call of [channels.claim, channels.load, channels.commit, channels.redeem, channels.pair]) {
      await expect(call()).rejects.toMatchObject({ code: "forbidden" });
    }
    viewer.close();
  });
});

describe("set-up", () => {
  test.each([
    [["--token", "1:wrong-SECRET"], 1, "Telegram refuses the bot's token"],
    [["--token", "SECRET/../x"], 2, "not a bot's token"],
    [["--node", "nowhere"], 1, "nowhere"],
    [["--name", "second"], 1, "already the channel telegram"],
  ])("refuses %j", async (flags, code, message) => {
    const result = await addTelegram(cluster, telegram, ...flags);
    expect(result).toMatchObject({ code, stderr: expect.stringContaining(message) });
    expect(result.stderr).not.toContain("SECRET");
  });

  test("shows a 409 as the channel's health, recovers, and never shows the token", async () => {
    telegram.hasWebhook = true;
    telegram.push({});
    await channelWhere(cluster, "telegram", ({ state }) => state === "failing");
    const outputs = await Promise.all(
      [["status"], ["channel", "list"], ["channel", "list", "--json"]].map((args) => cluster.baton(args)),
    );
    expect(outputs[0]).toMatchObject({ code: 0, stdout: expect.stringMatching(/✗ Channel +telegram is failing/) });
    for (const { stdout } of outputs) expect(stdout).toContain("or it has a webhook");
    expect(outputs.map(({ stdout }) => stdout) + cluster.process("coordinator").output).not.toContain("SECRET");
    telegram.hasWebhook = false;
    await channelWhere(cluster, "telegram", ({ state }) => state === "online");
  });

  test("a removed channel is polled no more", async () => {
    await eventually(() => telegram.isPolled);
    expect((await cluster.baton(["channel", "remove", "telegram"])).code).toBe(0);
    await eventually(() => !telegram.isPolled);
    expect((await cluster.baton(["channel", "list", "--json"])).stdout).toBe("[]\n");
  });
});
