import { slashCommands } from "@baton/transcript";
import type { Page } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import {
  accessibilityFaults,
  button,
  composer,
  openBrowser,
  say,
  slowDoubleClick,
  stream,
} from "../../support/clients/browser.ts";
import { gone, setUpWeb, soon, textsOf } from "../../support/clients/web.ts";
import { begin, gate } from "../../support/sessions.ts";

const web = setUpWeb({ nodes: { a: [] }, direct: true });
const bubbles = (page: Page) => stream(page).getByRole("article", { name: "You" });
const queue = (page: Page) => page.getByRole("region", { name: "Queue" }).getByRole("listitem");
const endless = () => ({ text: "Working.", hold: gate().opened });

test("Enter sends, except with Shift or during composition, and commands complete", async () => {
  web.cluster.model.script = () => "Done.";
  const { page, window } = await web.chat("");
  await composer(page).pressSequentially("one");
  await composer(page).press("Shift+Enter");
  await composer(page).pressSequentially("two");
  await composer(page).dispatchEvent("keydown", { key: "Enter", isComposing: true });
  expect(await composer(page).inputValue()).toBe("one\ntwo");
  await composer(page).press("Enter");
  expect((await window.seen("user_message")).text).toBe("one\ntwo");

  const options = page.getByRole("listbox").getByRole("option");
  await composer(page).fill("/");
  expect(await options.count()).toBe(slashCommands.length);
  expect(await accessibilityFaults(page)).toEqual([]);
  await composer(page).fill("/bu");
  for (const key of ["Tab", "ArrowDown", "Enter", "Enter"]) await composer(page).press(key);
  await page.getByText("Busy mode is queue").waitFor();
  await soon(() => page.getByLabel("Busy mode").inputValue()).toBe("queue");

  await say(page, "/stpo");
  await page.getByRole("alert").getByText("Did you mean /stop?").waitFor();
  expect(await composer(page).inputValue()).toBe("/stpo");
  await say(page, "/new");
  await page.getByText("Send a message to begin.").waitFor();
  expect(page.url()).not.toContain(window.id);
});

test("on a phone Enter breaks the line, and every control is within reach beside a long model name", async () => {
  web.cluster.model.script = () => "Done.";
  const phone = await openBrowser(web.cluster.client, {
    viewport: { width: 390, height: 740 },
    isMobile: true,
    hasTouch: true,
  });
  onTestFinished(phone.close);
  const settings = { model: `scripted/${"a-very-long-name-".repeat(4)}`, permissions: "read-only", effort: "medium" };
  const window = await begin(web.cluster.client, "", { settings });
  const page = await phone.open(`/s/${window.id}`);
  await say(page, "one");
  await page.keyboard.type("two");
  for (const name of ["Permissions", "Busy mode", "Model", "Effort"]) await page.getByLabel(name).tap({ trial: true });
  await button(page, "Send").tap();
  expect((await window.seen("user_message")).text).toBe("one\ntwo");
});

test("files are picked, pasted and dropped, and shown with their message", async () => {
  web.cluster.model.script = () => "Seen.";
  const { page, window } = await web.chat("");
  await composer(page).waitFor();
  const png = (await page.screenshot({ clip: { x: 0, y: 0, width: 40, height: 30 } })).toString("base64");
  await page
    .locator("[type=file]")
    .setInputFiles({ name: "note é.txt", mimeType: "text/plain", buffer: Buffer.from("hi") });
  await page.evaluate(`{
    const holding = (name) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(atob("${png}"), (c) => c.charCodeAt(0))], name, { type: "image/png" }));
      return transfer;
    };
    const target = document.querySelector("textarea");
    target.dispatchEvent(new ClipboardEvent("paste", { bubbles: true, clipboardData: holding("pasted.png") }));
    target.dispatchEvent(new DragEvent("drop", { bubbles: true, dataTransfer: holding("dropped.png") }));
  }`);
  await say(page, "/busy");
  await page.getByText("Busy mode is interrupt").waitFor();
  await say(page, "look");
  const { attachments } = await window.seen("user_message");
  expect(attachments.map(({ name }) => name)).toEqual(["note é.txt", "pasted.png", "dropped.png"]);
  await soon(() =>
    bubbles(page)
      .getByAltText("pasted.png")
      .evaluate((image) => image.naturalWidth),
  ).toBe(40);
  const download = page.waitForEvent("download");
  await button(bubbles(page), /note é.txt/).click();
  expect(String(Buffer.concat(await (await (await download).createReadStream()).toArray()))).toBe("hi");
});

test("a message shows before it is acknowledged, and one that is refused keeps its text", async () => {
  web.cluster.model.script = () => "Done.";
  const { page } = await web.chat("");
  const { opened, open } = gate();
  await page.route("**/api/sessions/act", (route) => opened.then(() => route.fulfill({ status: 413, body: "" })), {
    times: 1,
  });
  await say(page, "precious words");
  await bubbles(page).filter({ hasText: "precious words" }).getByText("Sending…").waitFor();
  open();
  await page.getByRole("alert").getByText("HTTP 413").waitFor();
  await textsOf(bubbles(page)).toEqual([]);
  await composer(page).press("Enter");
  await page.getByText("Done.").waitFor();
  await textsOf(bubbles(page)).toEqual(["precious words"]);
});

test("two windows share one queue, which a stop holds", async () => {
  web.cluster.model.script = ({ prompt }) => (prompt === "go" ? endless() : "Done.");
  const { page, window } = await web.chat("go");
  const other = await web.browser.open(`/s/${window.id}`);
  await page.getByLabel("Busy mode").selectOption("queue");
  await soon(() => other.getByLabel("Busy mode").inputValue()).toBe("queue");
  for (const text of ["extra", "one", "two", "three"]) await say(page, text);
  await textsOf(queue(other)).toHaveLength(4);
  await slowDoubleClick(button(queue(other).first(), "Remove"), () => textsOf(queue(other)).toHaveLength(3));
  await textsOf(queue(other)).toEqual(["one", "two", "three"]);
  await button(queue(other).nth(2), "Move up").click();
  await textsOf(queue(page)).toEqual(["one", "three", "two"]);
  await button(queue(page).nth(2), "Edit").click();
  await page.getByLabel("Queued message").fill("two, edited");
  await button(queue(other).first(), "Remove").click();
  await textsOf(queue(other)).toEqual(["three", "two"]);
  await page.getByLabel("Queued message").press("Enter");
  await textsOf(queue(other)).toEqual(["three", "two, edited"]);

  // Each Esc closes the nearest thing, and only the last one stops the turn.
  await button(page, "Details").click();
  await button(queue(page).first(), "Edit").click();
  await page.setViewportSize({ width: 390, height: 740 });
  await button(page, "Show sessions").click();
  for (const open of [page.getByRole("navigation"), page.locator(".queue textarea"), page.locator(".inspector")]) {
    await open.waitFor({ state: "attached" });
    await page.keyboard.press("Escape");
    await gone(open);
  }
  expect(await window.session()).toMatchObject({ state: "running", queueHeld: false });
  await page.keyboard.press("Escape");
  await other.getByText("The queue is held").waitFor();
  await button(other, "Resume").click();
  await window.seen("done", 3);
  expect(window.all("done").map(({ reason }) => reason)).toEqual(["stopped", "completed", "completed"]);
  await textsOf(bubbles(page)).toEqual(["go", "three", "two, edited"]);
});

test("ten tabs stream at once, and the last can still stop the turn", async () => {
  web.cluster.model.script = endless;
  const { page, window } = await web.chat("");
  const tabs = [page, ...(await Promise.all(Array.from({ length: 9 }, () => web.browser.open(`/s/${window.id}`))))];
  await say(page, "go");
  for (const tab of tabs) await stream(tab).getByText("Working.").waitFor();
  await button(tabs[9] as Page, "Stop").click();
  for (const tab of tabs) await tab.getByText("Stopped.").waitFor();
});

test("a lost connection is explained, and what was typed meanwhile arrives once", async () => {
  web.cluster.model.script = () => "Back again.";
  const { page, window } = await web.chat("");
  await composer(page).waitFor();
  await web.cluster.terminate("coordinator");
  await page.getByText("The connection was lost").waitFor();
  await say(page, "anyone there?");
  await web.cluster.restart("coordinator");
  await gone(page.getByText("The connection was lost"));
  await page.getByText("Back again.").waitFor();
  await page.getByRole("link", { name: "anyone there?" }).waitFor();
  await window.seen("done");
  expect(window.all("user_message")).toHaveLength(1);
});
