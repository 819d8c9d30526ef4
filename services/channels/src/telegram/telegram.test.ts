import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Update } from "@grammyjs/types";
import { expect, onTestFinished, test } from "vitest";
import { callTelegram } from "./api.ts";
import { incomingOf } from "./updates.ts";

test.each([
  [429, "retry"],
  [502, "retry"],
  [504, "unknown"],
  [403, "blocked"],
  [400, "rejected"],
])("the outcome of a send that gets %i is %s", async (error_code, outcome) => {
  const body = JSON.stringify({ ok: false, error_code, description: "No" });
  const server = createServer((_, response) => response.writeHead(error_code, { connection: "close" }).end(body));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const access = { token: "1:a", apiUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  await expect(callTelegram(access, "sendMessage", { chat_id: 1, text: "a" })).rejects.toMatchObject({ outcome });
});

const entities = [
  { type: "text_link", offset: 8, length: 4, url: "https://example.com/1" },
  { type: "bold", offset: 8, length: 4 },
  { type: "text_link", offset: 17, length: 4, url: "https://example.com/2" },
];
const text = "🙂 Read this and that.";

test.each([[{ text, entities }], [{ caption: text, caption_entities: entities }]])(
  "links keep their addresses (%#)",
  (said) => {
    const update = { update_id: 1, message: { message_id: 1, from: { id: 7 }, chat: { id: 7 }, ...said } } as Update;
    expect(incomingOf(update)?.text).toBe("🙂 Read this (https://example.com/1) and that (https://example.com/2).");
  },
);

test("a rich message is read as Markdown, with its media", () => {
  const paragraph = (...text: unknown[]) => ({ type: "paragraph", text });
  const blocks = [
    { type: "heading", size: 2, text: { type: "bold", text: "Plan" } },
    paragraph("Run ", { type: "code", text: "make" }, " as ", {
      type: "url",
      text: "here",
      url: "https://example.com",
    }),
    { type: "list", items: [{ label: "•", has_checkbox: true, blocks: [paragraph("One")] }] },
    { type: "pre", language: "sh", text: "ls" },
    { type: "collage", blocks: [{ type: "photo", photo: [{ file_id: "p" }], caption: { text: "Before" } }] },
    { type: "of a later version", text: "Kept" },
  ];
  const message = { message_id: 1, from: { id: 7 }, chat: { id: 7 }, rich_message: { blocks } };
  expect(incomingOf({ update_id: 1, message } as Update)).toMatchObject({
    text: "## Plan\n\nRun `make` as [here](https://example.com)\n\n- [ ] One\n\n```sh\nls\n```\n\nBefore\n\nKept",
    files: [{ source: "p", mediaType: "image/jpeg" }],
  });
});
