import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@baton/client";
import { parseToken } from "@baton/protocol";
import type { Page } from "playwright-core";
import { describe, expect, onTestFinished, test } from "vitest";
import { accessibilityFaults, button, composer, openBrowser, say, stream } from "../../support/clients/browser.ts";
import { gone, setUpWeb, soon, textsOf } from "../../support/clients/web.ts";
import { startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, gate, read, runTurn, write } from "../../support/sessions.ts";

const web = setUpWeb({
  nodes: { laptop: ["--kind", "local"], "build-1": [], "build-2": ["--label", "gpu=yes"] },
  direct: true,
});
const list = (page: Page) => page.getByRole("list", { name: "Sessions" });
const dialog = (page: Page) => page.getByRole("dialog");
const inspect = (page: Page) => button(page, "Details").click();

describe("sessions", () => {
  test("the list shows origins and states, and follows changes made anywhere", async () => {
    const { client, model } = web.cluster;
    model.script = ({ prompt }) => (prompt === "Broken" ? { status: 401, text: "Bad key" } : "Done.");
    const page = await web.browser.open("/");
    await page.getByText("Start a chat, and it will be listed here.").waitFor();
    const [atHome] = await runTurn(client, "At home", { placement: { node: "laptop" } });
    await runTurn(client, "Broken", { placement: { node: "build-1" } });
    await client.create({ title: "From a phone", platform: "telegram" });
    await client.create({ title: "微信对话", platform: "wechat" });
    const marks = () =>
      list(page)
        .locator(".mark")
        .evaluateAll((all) => all.map((mark) => mark.ariaLabel));
    await soon(marks).toEqual(["WeChat", "Telegram", "Remote, on build-1", "Failed", "Local, on laptop"]);

    async function choose(title: string, item: string, answer?: string) {
      await list(page).getByText(title).hover();
      await button(page, `Actions for ${title}`).click();
      await page.getByRole("menuitem", { name: item }).click();
      if (answer === undefined) return;
      await dialog(page).getByRole("combobox").fill(answer);
      await page.keyboard.press("Enter");
    }
    const rows = list(page).locator(".clip");
    // An open menu outlasts a change of order.
    await button(page, "Actions for Broken").press("Enter");
    await client.act(String(atHome?.sessionId), { $case: "update", value: { pinned: true } });
    await textsOf(rows).toContain("Pinned");
    await page.getByRole("menuitem", { name: "Rename" }).click();
    await dialog(page).getByRole("combobox").fill("Mended");
    await page.keyboard.press("Enter");
    await choose("Mended", "Move to a folder", "Work");
    await textsOf(rows).toContain("Work");
    await choose("At home", "Unpin");
    await textsOf(rows).not.toContain("Pinned");
    await choose("At home", "Pin");
    await textsOf(rows).toEqual(["Pinned", "At home", "Work", "Mended", "Recent", "微信对话", "From a phone"]);
    expect(await accessibilityFaults(page)).toEqual([]);

    await page.keyboard.press("Control+k");
    await page.keyboard.type("MEND");
    await textsOf(rows).toEqual(["Work", "Mended"]);
    await list(page).getByText("Mended").click();
    await page.getByText("Bad key").waitFor();
    const other = await web.browser.open(page.url());
    await choose("Mended", "Delete");
    await button(dialog(page), "Cancel").click();
    expect((await client.api.sessions.list({ search: "Mended" })).sessions).toHaveLength(1);
    await choose("Mended", "Delete");
    await button(dialog(page), "Delete").click();
    await page.getByText("Nothing matches").waitFor();
    await other.getByRole("link", { name: "Start a new chat" }).waitFor();
    await other.keyboard.press("Control+Shift+O");
    await other.getByText("What should we work on?").waitFor();
  });

  test("the welcome page picks node, directory and model, and a move asks before it copies", async () => {
    const dir = web.cluster.directory();
    writeFileSync(join(dir, "notes.txt"), "before\n");
    web.cluster.model.script = steps(
      { calls: [read("notes.txt")] },
      { calls: [write("notes.txt", "after\n"), write("new.txt", "fresh")] },
      "Done.",
    );
    const page = await web.browser.open("/");
    await page.getByLabel("Node", { exact: true }).selectOption("only laptop");
    await page.getByLabel("Workspace").selectOption("fixed");
    await page.getByLabel("Permissions").selectOption("edit");
    await page.getByLabel("Effort").selectOption("high");
    await page.getByLabel("Model").selectOption("other");
    await dialog(page).getByRole("combobox").fill("scripted-anthropic/test");
    await button(dialog(page), "Use").click();
    await page.getByLabel("Directory").fill("relative");
    await say(page, "Change my notes");
    await page.getByRole("alert").getByText("must be an absolute path").waitFor();
    await page.getByLabel("Directory").fill(dir);
    await composer(page).press("Enter");
    await page.getByText("Done.").waitFor();
    expect(await web.cluster.client.api.sessions.get({ sessionId: page.url().split("/").at(-1) })).toMatchObject({
      node: "laptop",
      workspace: { kind: "fixed", dir },
      settings: { model: "scripted-anthropic/test", effort: "high", permissions: "edit" },
    });
    await inspect(page);
    await textsOf(page.locator(".diff .removed, .diff .added")).toEqual(["1+fresh", "1−before", "1+after"]);
    await web.cluster.client.api.nodes.drain({ name: "laptop" });
    await web.cluster.freeze("laptop");
    await page.getByLabel("Move to another node").selectOption("build-2");
    await dialog(page).getByText(dir).waitFor();
    await button(dialog(page), "Copy and move").click();
    const notice = page.getByText("Moving to build-2. Keep laptop awake");
    await notice.waitFor();
    await web.cluster.thaw("laptop");
    await stream(page).getByText("Moved to build-2.").waitFor();
    await gone(notice);
    await web.cluster.client.api.nodes.undrain({ name: "laptop" });
  });

  test("a viewer gets no controls, and loses the page with the token", async () => {
    const { client, model } = web.cluster;
    model.script = steps({ calls: [bash("touch x")] }, "Done.");
    const window = await begin(client, "Watched", { settings: { permissions: "ask" } });
    await window.send("/queue later");
    const { id, token } = await client.api.access.createToken({ name: "guest", role: "viewer" });
    const viewer = connect({ token });
    onTestFinished(() => viewer.close());
    const browser = await openBrowser(viewer);
    onTestFinished(browser.close);
    const page = await browser.open(`/s/${window.id}`);
    await page.getByText("can only watch").waitFor();
    await page.getByText("Waiting for approval").waitFor();
    const controls = page.locator("textarea, select").or(button(page, /Allow|Deny|Stop|Remove|Drain|Invite|ctions/));
    expect(await controls.count()).toBe(0);
    await page.getByRole("link", { name: "Nodes" }).click();
    await page.getByRole("region", { name: "laptop" }).waitFor();
    expect(await controls.count()).toBe(0);
    await client.api.access.revokeToken({ id });
    await page.getByText("Sign in to Baton").waitFor();
    await client.api.sessions.delete({ sessionId: window.id });
  });
});

describe("nodes", () => {
  test("a node killed in the middle of a turn shows in the stream, the timeline and the usage", async () => {
    const { cluster } = web;
    let asked = 0;
    cluster.model.script = steps({ calls: [bash("echo kept > a.txt")] }, () =>
      asked++ === 0 ? { text: "Never finished", hold: gate().opened } : "Finished elsewhere.",
    );
    const { page, window } = await web.chat("go", { placement: { preferNode: "build-1" } });
    await page.getByText("Never finished").waitFor();
    await window.seen("tool_result");
    await cluster.kill("build-1");
    await page.getByText("Continued on build-2: build-1 was lost.").waitFor();
    await textsOf(stream(page).getByRole("article")).toEqual(["go", "Finished elsewhere."]);

    await inspect(page);
    await textsOf(page.locator(".changed-file .argument, .diff .added")).toEqual(["a.txt", "1+kept"]);
    await button(page, "Timeline").click();
    const timeline = page.getByRole("list", { name: "Timeline" });
    await textsOf(timeline.locator(".chip")).toEqual(["build-1", "build-2"]);
    await textsOf(timeline.locator("b")).toEqual(
      expect.arrayContaining(["placement", "model", "tool", "checkpoint", "failover", "restore"]),
    );
    expect(await accessibilityFaults(page)).toEqual([]);
    await button(page, "Usage").click();
    await textsOf(page.getByRole("definition")).toEqual(["200", "0", "20", "unknown"]);
    await textsOf(page.getByRole("row").locator("small")).toEqual([
      expect.stringMatching("build-1"),
      expect.stringMatching("build-2"),
    ]);
  });

  test("they are listed with their load, invited, drained and removed, and a wait is explained", async () => {
    const { client, model } = web.cluster;
    model.script = () => ({ text: "Busy", hold: gate().opened });
    await begin(client, "Long job", { placement: { node: "laptop" } });
    const page = await web.browser.open("/nodes");
    const card = (name: string) => page.getByRole("region", { name });
    await card("laptop").getByText("1 of 16 slots in use").waitFor();
    await card("laptop").getByRole("link", { name: "Long job Running" }).waitFor();
    await card("build-2").getByText("gpu=yes").waitFor();
    expect(await accessibilityFaults(page)).toEqual([]);

    await button(page, "Invite a node").click();
    await button(page, "Copy the command").click();
    const command = await page.evaluate<string>("navigator.clipboard.readText()");
    expect(parseToken(command.replace(/^baton join /, "")).url).toBe(web.cluster.url);
    await page.keyboard.press("Escape");

    await button(card("build-2"), "Drain").click();
    await card("build-2").getByText("Draining").waitFor();
    const waiting = await web.chat("Needs a GPU", { placement: { labels: { gpu: "yes" } } });
    await stream(waiting.page)
      .getByText(/Waiting: .*draining/)
      .waitFor();
    await button(waiting.page, "Stop").click();
    await waiting.page.getByText("Stopped.").waitFor();
    await say(waiting.page, "Try again");
    await button(card("build-2"), "Undrain").click();
    await waiting.page.getByText("Working on build-2").waitFor();
    await button(card("build-1"), "Remove").click();
    await button(dialog(page), "Remove").click();
    await gone(card("build-1"));
  });
});

test("with no model and no node, the welcome page says what to do", async () => {
  const bare = await startCluster({ localNode: false, direct: true, config: { model: undefined } });
  onTestFinished(() => bare.stop());
  const page = await web.browser.context.browser()?.newPage();
  if (!page) throw new Error("The browser has closed");
  await page.goto((await bare.client.api.access.createLoginLink({})).url);
  await page.getByRole("region", { name: "Set up a model" }).getByText("No model is configured").waitFor();
  await page.getByRole("link", { name: "Add a node" }).click();
  await page.getByText("No machine has joined yet").waitFor();
  await button(page, "More").click();
  await page.getByRole("menuitem", { name: "Sign out" }).click();
  await button(dialog(page), "Sign out").click();
  await page.getByText("Sign in to Baton").waitFor();

  const wanted = `${bare.url}/s/${(await bare.client.api.sessions.create({})).id}`;
  await page.goto(wanted);
  await page.goto((await bare.client.api.access.createLoginLink({})).url);
  await page.waitForURL(wanted);
});
