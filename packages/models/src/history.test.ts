import { type Attachment, limits, type Message } from "@baton/protocol";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { round, useModel, user, wires } from "../../../test/support/model/model-client.ts";

const model = useModel();
const call = { name: "bash", input: { command: "ls" }, problem: "", opaque: "" };

/** A PNG's header, which is all that is read of it. */
function png(name: string, width = 1, size = 24): Attachment {
  const header = Buffer.from("89504e470d0a1a0a0000000d494844520000000000000001", "hex");
  header.writeUInt32BE(width, 16);
  return { name, mediaType: "image/jpeg", size, chunks: [header.toString("base64")] };
}

const imagesSent = () => model.last.messages.reduce((sum, it) => sum + ("images" in it ? it.images : 0), 0);
const sent = () => JSON.stringify(model.last.body, (key, value) => (key === "cache_control" ? undefined : value));

describe.each(wires)("%s", (wire) => {
  test("any history is accepted", async () => {
    model.answer("a");
    const text = fc.constantFrom("", " \n", "words", "half \ud83d", "\ude42", "\\ud83d", "a\0b");
    const images = fc.subarray([png("a.png"), png("wide.png", 9000)]);
    const calls = fc.array(
      fc.record({
        name: fc.constantFrom("bash", "", "bash<|x|>"),
        input: fc.record({ text }, { noNullPrototype: true }),
        problem: text,
        opaque: text,
      }),
      { maxLength: 3 },
    );
    const reply = fc.record({ text, thinking: text, opaque: text, calls });
    const entry = fc.oneof(
      fc.tuple(text, images).map((parts) => [user(...parts)]),
      fc.tuple(reply, text, images).map((parts) => round(...parts)),
    );
    const client = model.connect(wire);
    await fc.assert(
      fc.asyncProperty(fc.array(entry), text, async (entries, system) => {
        expect((await client.ask(entries.flat(), { system })).text).toBe("a");
      }),
    );
  });

  test("only a lone surrogate is replaced", async () => {
    model.answer("a");
    await model.connect(wire).ask([user("\ud83d 🙂 \\ud83d \\\ude42")]);
    expect(model.last.prompt).toBe("\ufffd 🙂 \\ud83d \\\ufffd");
  });

  test("a request extends the one before, and is the same on another node", async () => {
    model.answer({ thinking: "Hmm", text: "Looking", calls: [call] });
    const client = model.connect(wire, { fingerprint: "same" });
    const messages = [user("hi"), user("<context>linux</context>")];
    for (let count = 0; count < 3; count++) messages.push(...round(await client.ask(messages)));
    const before = sent();
    await client.ask(messages);
    const after = sent();
    expect(after.slice(0, before.length - 2)).toBe(before.slice(0, -2));
    expect(model.last).toMatchObject({ prompt: "hi", round: 3, results: ["ok"] });
    await model.connect(wire, { fingerprint: "same" }).ask(structuredClone(messages));
    expect(sent()).toBe(after);
  });

  test("thinking goes back only to the endpoint and model that made it", async () => {
    model.answer({ thinking: "Private", calls: [call] });
    const maker = model.connect(wire, { fingerprint: "maker" });
    const messages = [user("hi"), ...round(await maker.ask())];
    for (const [client, thinking] of [
      [maker, "Private"],
      [model.connect(wire), ""],
      [model.connect(wire, { fingerprint: "maker" }, { name: "p/other" }), ""],
      [maker, "Private"],
    ] as const) {
      await client.ask(messages);
      expect(model.last.messages[1]).toMatchObject({ thinking });
    }
  });

  test("images are loaded once, and typed by their content", async () => {
    model.answer("a");
    const loadImage = vi.fn(async ({ chunks }: Attachment) => Buffer.from(chunks.join(""), "base64"));
    const messages = [user("hi", [png("a")]), ...round({ calls: [call, call] }, "", [png("b")])];
    const client = model.connect(wire);
    await client.ask(messages, { loadImage });
    await client.ask(messages, { loadImage });
    expect([imagesSent(), loadImage.mock.calls.length, model.last.prompt]).toEqual([3, 3, "hi"]);
    expect(sent()).toContain("image/png");
  });

  test.each([
    [{ ...png("heavy"), chunks: [Buffer.alloc(limits.imageBytes[wire] + 1).toString("base64")] }, "bytes"],
    [png("wide", 8001), "pixels"],
    [{ ...png("text"), chunks: [btoa("plain text")] }, "not a PNG"],
  ])("an image past a limit becomes a placeholder (%#)", async (image, reason) => {
    model.answer("a");
    await model.connect(wire).ask([user("hi", [image, png("fine")])]);
    expect(model.last.prompt).toMatch(new RegExp(`"${image.name}" is not shown: .*${reason}`));
    expect(imagesSent()).toBe(1);
  });

  test.each([
    [24, 22, [20, 10, 11]],
    [3 * 2 ** 20, 8, [6, 3, 4]],
  ])("images of %i bytes make room in batches", async (size, total, expected) => {
    model.answer("a");
    const client = model.connect(wire);
    const messages: Message[] = [];
    const counts: number[] = [];
    while (messages.length < total) {
      messages.push(user("look", [png("a", 1, size)]));
      await client.ask(messages);
      counts.push(imagesSent());
    }
    expect(counts.slice(-3)).toEqual(expected);
    expect(model.last.messages.at(-1)).toMatchObject({ images: 1 });
  });

  test("a refused image stays out on every node, and later ones are tried", async () => {
    model.answer({ status: 400, text: "Could not process image" }, "a");
    const client = model.connect(wire, { fingerprint: "blind" });
    const messages = [user("hi", [png("broken")])];
    messages.push(...round(await client.ask(messages)), user("and this", [png("fine")]));
    expect(client.retries).toMatchObject([{ message: expect.stringContaining("without images") }]);
    await model.connect(wire, { fingerprint: "blind" }).ask(structuredClone(messages));
    expect(model.last.messages).toMatchObject([{ images: 0 }, {}, { images: 1 }]);
    expect(model.server.requests).toHaveLength(3);
  });

  test("a rate limit that speaks of images costs none", async () => {
    model.answer({ status: 429, text: "Too many images a minute", headers: { "retry-after-ms": "1" } }, "a");
    await model.connect(wire).ask([user("hi", [png("a")])]);
    expect(imagesSent()).toBe(1);
  });

  test("a refusal that no repair would change is final", async () => {
    model.answer({ status: 400, text: "The model image-maker can't chat" });
    await expect(model.connect(wire).ask()).rejects.toMatchObject({ code: "model_refused" });
    expect(model.server.requests).toHaveLength(1);
  });
});
