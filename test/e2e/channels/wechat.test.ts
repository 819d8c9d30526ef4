import { loadAttachment } from "@baton/protocol";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { callOf, channelWhere, obedient, sessionOfChat } from "../../support/channels/channels.ts";
import { WeChat } from "../../support/channels/wechat.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";

let cluster: Cluster;
let wechat: WeChat;

const add = (input = "") =>
  cluster.baton(["channel", "add", "wechat", "--api-url", wechat.url, "--scratch", "--allow", "bash(echo free*)"], {
    input,
  });

beforeAll(async () => {
  wechat = await new WeChat().start();
  cluster = await startCluster({ script: obedient });
  wechat.loginSteps = ["expired", "scaned_but_redirect", "need_verifycode"];
  const { code, stdout, stderr } = await add("4711\n");
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining("The channel wechat is bot@im.bot.") });
  expect(stderr.match(/[█▀▄]{10}.*\nScan this with WeChat/g)).toHaveLength(2);
});

afterAll(async () => {
  await cluster?.stop();
  wechat.stop();
});

async function ask(person: string, content: string | object, expected: string) {
  wechat.say(person, content);
  return wechat.received(person, expected);
}

async function pair(person: string) {
  await ask(person, (await cluster.client.api.channels.pair({ name: "wechat" })).code, "Paired");
  return person;
}

describe.concurrent("a conversation", () => {
  test("tells apart messages whose 64-bit ids differ by one", async () => {
    const person = await pair("ids");
    wechat.say(person, "/q 你好");
    wechat.say(person, "/q 再见");
    await wechat.received(person, "Echo: 你好");
    await wechat.received(person, "Echo: 再见");
    expect(await sessionOfChat(cluster, "wechat", person)).toMatchObject({ origin: "platform", platform: "wechat" });
  });

  test("sends a turn's replies as one message", async () => {
    const person = await pair("rationed");
    await ask(person, callOf("bash", { command: "echo free" }), "Result");
    expect(wechat.textsTo(person).slice(1)).toEqual([expect.stringMatching(/^Calling\.\n\nResult: free/)]);
  });

  test("approves by number", async () => {
    const person = await pair("approver");
    await ask(person, callOf("bash", { command: "printf allowed" }), "1. Approve\n2. Deny");
    await ask(person, "１", "Result: allowed");
    await ask(person, "1", "Echo: 1");
  });

  test("a late number doesn't approve the next call", async () => {
    const person = await pair("late");
    await ask(person, callOf("bash", { command: "printf first" }), "1. Approve");
    const { id } = await sessionOfChat(cluster, "wechat", person);
    await cluster.client.send(id, `/q ${callOf("bash", { command: "printf second" })}`);
    await cluster.client.send(id, "/deny");
    await wechat.received(person, "5. Approve");
    await ask(person, "1", "no longer waits");
    await ask(person, "5", "Result: second");
  });

  test("shows that the agent is at work", async () => {
    const person = await pair("patient");
    wechat.say(person, "ramble");
    await eventually(() => wechat.typing.includes(person));
    await ask(person, "/stop", "Stopped.");
  });

  test("answers several questions in one message", async () => {
    const person = await pair("asked");
    const questions = [{ text: "Which?", options: ["red", "green", "blue"], multiple: true }, { text: "Why?" }];
    await ask(person, callOf("ask_user", { questions }), "3. blue");
    await ask(person, "1,3", "There are 2 questions.");
    expect((await ask(person, "1,3 | taste", "Result:")).text).toMatch(/red.*blue.*taste/s);
  });

  test("decrypts images and files, and reads a voice message's transcript", async () => {
    const person = await pair("sender");
    wechat.say(person, { type: 2, image_item: { media: wechat.upload(Buffer.from("pixels"), "bytes") } });
    wechat.say(person, {
      type: 4,
      file_item: { file_name: "报告.txt", media: wechat.upload(Buffer.from("内容"), "hex") },
    });
    await ask(person, { type: 3, voice_item: { text: "/q spoken" } }, "Echo: spoken");
    const { session, records } = await cluster.client.archive((await sessionOfChat(cluster, "wechat", person)).id);
    const files = records.flatMap((record) => (record.type === "user_message" ? record.attachments : []));
    expect(files).toMatchObject([{ mediaType: "image/jpeg" }, { name: "报告.txt", mediaType: "text/plain" }]);
    const contents = await Promise.all(files.map((file) => loadAttachment(cluster.client.blobs(session.id), file)));
    expect(contents.map((bytes) => Buffer.from(bytes).toString())).toEqual(["pixels", "内容"]);
  });
});

test("keeps a reply refused with -2 until the person writes, without trying again", async () => {
  const person = await pair("limited");
  await channelWhere(cluster, "wechat", ({ unsent }) => unsent === 0);
  wechat.quota = 1;
  const before = wechat.refusals.sends;
  await ask(person, `say ${"甲".repeat(3000)}\n\n${"乙".repeat(3000)}`, "甲");
  await channelWhere(cluster, "wechat", ({ unsent, lastError }) => unsent === 1 && lastError.includes("(-2)"));
  await ask(await pair("bystander"), "meanwhile", "Echo: meanwhile");
  expect(wechat.refusals.sends - before).toBe(1);
  wechat.quota = 10;
  await ask(person, "go on", "Echo: go on");
  expect(wechat.textsTo(person).slice(1)).toEqual(["甲".repeat(3000), "乙".repeat(3000), "Echo: go on"]);
});

test("stops at -14 and says what to do; a new login keeps the chats", async () => {
  const person = await pair("loyal");
  await channelWhere(cluster, "wechat", ({ unsent }) => unsent === 0);
  wechat.expireLogin();
  await eventually(async () => (await cluster.baton(["channel", "list"])).stdout.includes("baton channel add wechat"));
  expect((await add()).code).toBe(0);
  await ask(person, "back", "Echo: back");
  expect(wechat.refusals.stale).toBe(1);
  expect(cluster.process("coordinator").output).not.toContain("SECRET");
});

test("WeChat is told when the bot starts and stops", async () => {
  expect(new Set(wechat.announced)).toEqual(new Set(["start"]));
  await cluster.terminate("coordinator");
  expect(wechat.announced.at(-1)).toBe("stop");
});
