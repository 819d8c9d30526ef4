import { Pending } from "@baton/protocol";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { startReceiver } from "../../../../test/support/servers/receiver.ts";
import type { Alert } from "../session/alerts.ts";
import { messageOfAlert, newSigningSecret, testMessage } from "./message.ts";
import { verdictOn } from "./outbox.ts";
import { checkUrl, post } from "./post.ts";

const secret = newSigningSecret();
const message = testMessage("https://baton.example", 0);
const send = (url: string, isTrusted = true) =>
  post({ url: new URL(url), secret, isTrusted }, "id1", message, Date.now());
const alert: Alert = { owner: "", event: "failed", atMs: 0, sessionId: "s1", title: "", origin: "local", detail: "" };

test("a message passes the Standard Webhooks library, and a URL's login is sent", async () => {
  const { url, received } = await startReceiver();
  expect(await send(`${url.replace("//", "//me:p%40ss@")}/hook?a=1`)).toBeUndefined();
  const [{ body, headers, path }] = received as [(typeof received)[number]];
  expect(new Webhook(secret).verify(body, headers)).toEqual(message);
  expect([path, headers.authorization]).toEqual(["/hook?a=1", `Basic ${btoa("me:p@ss")}`]);
});

test("a redirect is not followed, and Retry-After is heeded", async () => {
  const [receiver, other] = [await startReceiver(), await startReceiver()];
  receiver.reply = { status: 307, headers: { location: other.url } };
  expect(await send(receiver.url)).toEqual({ problem: "It answered with HTTP 307.", waitMs: 0 });
  receiver.reply = { status: 429, headers: { "retry-after": "30" } };
  expect(await send(receiver.url)).toMatchObject({ waitMs: 30_000 });
  expect(other.connections).toBe(0);
});

test.each(["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])(
  "a member's notifier at %s is refused, and never dialled",
  async (host) => {
    const receiver = await startReceiver();
    const url = receiver.url.replace("127.0.0.1", host);
    await expect(checkUrl(url, false)).rejects.toThrow("only an operator may name");
    expect((await send(url, false))?.problem).toContain("only an operator may name");
    expect(receiver.connections).toBe(0);
  },
);

test.each(["", "hooks.example/x", "ftp://hooks.example"])("%j is no notifier's URL", (url) =>
  expect(checkUrl(url, true)).rejects.toThrow("begins with https://"),
);

test("a title stays text in Slack", () => {
  const { text, data } = messageOfAlert({ ...alert, title: "<!channel> & <a|b>" }, "https://baton.example");
  expect(text).toBe('"&lt;!channel&gt; &amp; &lt;a|b&gt;" (session s1) has failed.\nhttps://baton.example/s/s1');
  expect(data.title).toBe("<!channel> & <a|b>");
});

const asking = { event: "needs_input", callId: "c1" } as const;
test.each([
  ["an end that nobody saw", { seq: 9 }, { seen: { s1: 8 } }, "send"],
  ["an end that a watcher saw before leaving", { seq: 9 }, { seen: { s1: 9 } }, "drop"],
  ["the end of a watched session", { seq: 9 }, { watchedIds: ["s1"] }, "wait"],
  ["an end that went to a silent watcher", { seq: 9 }, { unconfirmed: { s1: 9 } }, "wait"],
  ["an end after a silent watcher left", { seq: 9 }, { unconfirmed: { s1: 8 } }, "send"],
  ["a call whose watcher has left", asking, { seen: { s1: 9 } }, "send"],
  ["a call in a watched session", asking, { watchedIds: ["s1"] }, "wait"],
  ["a call that has been answered", { ...asking, callId: "c0" }, {}, "drop"],
  ["a firing with no session", { sessionId: "" }, {}, "send"],
])("%s", (_, more, audience, expected) => {
  const turn = { number: 1, children: [], pending: [Pending.create({ callId: "c1" })] };
  expect(verdictOn({ ...alert, ...more }, { turn }, { watchedIds: [], seen: {}, unconfirmed: {}, ...audience })).toBe(
    expected,
  );
});
