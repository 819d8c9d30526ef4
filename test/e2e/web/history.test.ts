import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { accessibilityFaults, button, say, stream } from "../../support/clients/browser.ts";
import { setUpWeb, soon, textsOf } from "../../support/clients/web.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, runTurn } from "../../support/sessions.ts";

const web = setUpWeb({ direct: true });

test("each turn offers its changes, a rewind, a fork, and running its message again", async () => {
  web.cluster.model.script = steps(({ prompt }) => ({ calls: [bash(prompt)] }), "Done.");
  const [first, second] = ["echo one > a.txt", "echo two > ./a.txt; echo new > b.txt"];
  const { page, window } = await web.chat(first);
  await window.seen("done");
  await runTurn(web.cluster.client, second, { resumeSessionId: window.id });
  const prompts = () => textsOf(page.locator(".bubble"));
  const dialog = page.getByRole("dialog");

  await button(page, "Changes of turn 2").click();
  const changes = page.getByRole("region", { name: "Changes of turn 2" });
  await textsOf(changes.locator(".argument, .removed, .added")).toEqual(["a.txt", "1−one", "1+two", "b.txt", "1+new"]);
  expect(await accessibilityFaults(page)).toEqual([]);

  await button(page, "Rewind to the end of turn 1").click();
  await textsOf(dialog.getByRole("listitem")).toEqual(["change a.txt", "delete b.txt"]);
  expect(await accessibilityFaults(page)).toEqual([]);
  await button(dialog, "Rewind").click();
  await prompts().toEqual([first]);
  await page.reload();
  await button(page, "Details").click();
  await textsOf(page.locator(".inspected .argument")).toEqual(["a.txt"]);
  await button(page, "Timeline").click();
  await page.getByRole("heading", { name: "Turn 1 of 2" }).waitFor();
  await button(stream(page), "Undo").click();
  await button(dialog, "Undo").click();
  await prompts().toEqual([first, second]);

  await page.getByText(second).first().hover();
  await button(page, "Edit this message and run again").last().click();
  await page.getByLabel("Your edited message").fill("cat *.txt > c");
  await page.setViewportSize({ width: 390, height: 760 });
  await button(page, "Details").click();
  await button(page, "Run again").click();
  await button(dialog, "Rewind and run").click();
  await prompts().toEqual([first, "cat *.txt > c"]);
  await button(page, "Changes of turn 3").click();
  await textsOf(stream(page).locator(".diff .added")).toEqual(["1+one"]);

  await button(page, "Fork from the end of turn 1").click();
  await page.getByRole("link", { name: "Forked from turn 1" }).waitFor();
  await prompts().toEqual([first]);
  await say(page, "/rewind 0");
  await button(dialog, "Rewind").click();
  await soon(() => page.locator(".bubble").count()).toBe(0);
});

test("files can be browsed, read and downloaded at any turn, and a page among them stays text", async () => {
  web.cluster.model.script = steps(({ prompt }) => ({ calls: [bash(prompt)] }), "Done.");
  const html = "<script>document.title=1</script>";
  const { page, window } = await web.chat(
    `mkdir site; echo '${html}' > site/a.html; head -c 3000000 /dev/urandom > big`,
  );
  await window.seen("done");
  await runTurn(web.cluster.client, "echo later > site/a.html; sha256sum big > sum", { resumeSessionId: window.id });
  await page.getByRole("button", { name: /^(Details|Changes, timeline and usage)$/ }).click();
  await button(page, "Files").click();
  const entries = page.getByRole("list", { name: "Files" });
  await textsOf(entries.locator(".clip")).toEqual(["site", "big", "sum"]);
  expect(await accessibilityFaults(page)).toEqual([]);
  await entries.getByText("site").click();
  await entries.getByText("a.html").click();
  await textsOf(page.locator(".file-text")).toEqual(["later"]);
  await page.getByRole("combobox", { name: "Files as of" }).selectOption("After turn 1");
  await textsOf(page.locator(".file-text")).toEqual([html]);
  expect(await accessibilityFaults(page)).toEqual([]);

  await button(page, "Workspace").click();
  await textsOf(entries.locator(".clip")).toEqual(["site", "big"]);
  await entries.getByText("big").click();
  await page.getByText("This file is not text").waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Download").click()]);
  const sum = createHash("sha256").update(readFileSync(await download.path()));
  const files = async (...args: string[]) => (await web.cluster.baton(["files", ...args])).stdout;
  expect(await files("cat", window.id, "./sum")).toBe(`${sum.digest("hex")}  big\n`);
  expect(await files("ls", window.id, "--turn", "1")).toBe("3 MB  big\n   -  site/\n");
});

test("a session that needs the user is at the top, in the title and in a notification, and is found by what was said", async () => {
  web.cluster.model.script = steps({ text: "The café is closed.", calls: [bash("touch x")] }, "Done.");
  await web.browser.context.grantPermissions(["notifications"]);
  const page = await web.browser.open("/");
  await page.evaluate("navigator.serviceWorker.ready.then(() => {})");
  const window = await begin(web.cluster.client, "Order lunch", { settings: { permissions: "ask" } });
  const list = page.getByRole("list", { name: "Sessions" });
  const notified = () =>
    page.evaluate(
      "navigator.serviceWorker.ready.then((worker) => worker.getNotifications()).then((all) => all.map((n) => n.title))",
    );
  await soon(async () => (await list.locator(".clip").allTextContents()).slice(0, 2)).toEqual([
    "Needs you",
    "Order lunch",
  ]);
  await soon(() => page.title()).toBe("(1) New chat · Baton");
  await soon(notified).toEqual(["Order lunch needs you"]);

  await page.getByRole("searchbox").fill("closed CAFE");
  await textsOf(list.locator("mark")).toEqual(["café", "closed"]);
  expect(await accessibilityFaults(page)).toEqual([]);
  await window.send("/approve");
  await soon(() => page.title()).toBe("New chat · Baton");
  await soon(notified).toEqual([]);
});
