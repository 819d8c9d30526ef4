import type { Page } from "playwright-core";
import { afterEach, expect, onTestFinished, test } from "vitest";
import { accessibilityFaults, button, composer, openBrowser, say, stream } from "../../support/clients/browser.ts";
import { gone, setUpWeb, soon, textsOf } from "../../support/clients/web.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { begin } from "../../support/sessions.ts";

const web = setUpWeb({ nodes: { a: [] }, direct: true });
const bubbles = (page: Page) => stream(page).locator(".bubble");
const unsent = (page: Page) => page.getByText("Not sent yet");
const draft = (page: Page) => soon(() => composer(page).inputValue());
afterEach(() => web.browser.context.setOffline(false));

async function promptsOf(sessionId: string) {
  const { records } = await web.cluster.client.archive(sessionId);
  return records.filter((record) => record.type === "user_message");
}

test("a network that goes silent is noticed within 15 s, and what is sent meanwhile arrives in order", async () => {
  const network = await startProxy([web.cluster.url]);
  onTestFinished(network.stop);
  const browser = await openBrowser(web.cluster.client, { through: network.url });
  onTestFinished(browser.close);
  await browser.context.clock.install();
  const window = await begin(web.cluster.client, "", { busyMode: "queue" });
  const page = await browser.open(`/s/${window.id}`);
  await page.getByLabel("Busy mode").waitFor();

  network.cutOff();
  await say(page, "step 1");
  await page.getByText("Sending…").waitFor();
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 1000);
  await page.clock.runFor(12_000);
  await page.getByText("Reconnecting…").waitFor();
  await page.clock.runFor(42_000);
  await page.clock.resume();
  await say(page, "step 2");
  await soon(() => unsent(page).count()).toBe(2);
  expect(await accessibilityFaults(page)).toEqual([]);

  network.heal();
  await window.seen("done", 2);
  await gone(page.getByText("Reconnecting…"));
  await textsOf(bubbles(page)).toEqual(["step 1", "step 2"]);
  expect(window.all("user_message").map(({ text }) => text)).toEqual(["step 1", "step 2"]);
});

test("a new chat that was begun offline survives a reload, with its file, and goes when the connection returns", async () => {
  const page = await web.browser.open("/");
  await page.getByLabel("Permissions").selectOption("read-only");
  await page.evaluate("navigator.serviceWorker.ready");
  await web.browser.context.setOffline(true);
  await page.locator("[type=file]").setInputFiles({ name: "a.txt", mimeType: "text/plain", buffer: Buffer.from("hi") });
  await say(page, "    indented\nfirst");
  await say(page, "second");
  await page.reload();
  await soon(() => unsent(page).count()).toBe(2);

  await web.browser.context.setOffline(false);
  await page.waitForURL("**/s/*");
  const sessionId = String(page.url().split("/").at(-1));
  await soon(() => promptsOf(sessionId)).toMatchObject([
    { text: "    indented\nfirst", attachments: [{ name: "a.txt", size: 2 }] },
    { text: "second" },
  ]);
  expect((await web.cluster.client.api.sessions.get({ sessionId })).settings?.permissions).toBe("read-only");
  await textsOf(bubbles(page)).toHaveLength(2);
});

test("a message whose receipt is lost runs once, and doesn't come back to be sent again", async () => {
  const { page, window } = await web.chat("");
  let lost = 0;
  await page.route("**/api/sessions/act", async (route) => {
    // A reload may cancel the request under this.
    await route
      .fetch()
      .then(() => route.abort())
      .catch(() => {});
    lost++;
  });
  await say(page, "only once");
  await window.seen("done");
  await page.reload();
  const lostBefore = lost;
  await soon(async () => lost).toBeGreaterThan(lostBefore + 1);
  await page.unrouteAll({ behavior: "wait" });
  await draft(page).toBe("");
  await say(page, "next");
  await window.seen("done", 2);
  expect(await promptsOf(window.id)).toMatchObject([{ text: "only once" }, { text: "next" }]);
  await textsOf(bubbles(page)).toEqual(["only once", "next"]);
});

test("a message for a session that was deleted meanwhile comes back in a new chat", async () => {
  const { page, window } = await web.chat("");
  await composer(page).waitFor();
  await web.browser.context.setOffline(true);
  await say(page, "orphan");
  await web.cluster.client.api.sessions.delete({ sessionId: window.id });
  await web.browser.context.setOffline(false);
  await page.getByText("A message was not sent").waitFor();
  await page.getByRole("link", { name: "New chat", exact: true }).click();
  await draft(page).toBe("orphan");
  await composer(page).fill("");
});

test("two tabs keep a draft each, also while both reload, and a closed tab's is taken over", async () => {
  const browser = await openBrowser(web.cluster.client);
  onTestFinished(browser.close);
  await browser.context.clock.setFixedTime(Date.now());
  const { id } = await begin(web.cluster.client, "");
  const page = await browser.open(`/s/${id}`);
  const other = await browser.open(`/s/${id}`);
  const openTabs = () => soon(() => page.evaluate("navigator.locks.query().then(({ held }) => held.length)"));
  await composer(page).fill("mine");
  await composer(other).fill("theirs");

  // The other tab's reload is held up half-way.
  await other.goto(new URL("/healthz", page.url()).href);
  await openTabs().toBe(1);
  await page.reload();
  await draft(page).toBe("mine");
  await openTabs().toBe(1);
  await other.goto(page.url());
  await draft(other).toBe("theirs");
  await draft(page).toBe("mine");

  await other.close({ runBeforeUnload: true });
  await openTabs().toBe(1);
  await page.reload();
  await browser.context.clock.setFixedTime(Date.now() + 60_000);
  await draft(page).toBe("theirs\nmine");
});

test("it can be installed", async () => {
  const page = await web.browser.open("/");
  const devtools = await web.browser.context.newCDPSession(page);
  const { installabilityErrors } = await devtools.send("Page.getInstallabilityErrors");
  // A test's profile is always private.
  expect(installabilityErrors.map(({ errorId }) => errorId).filter((id) => id !== "in-incognito")).toEqual([]);
  expect(JSON.parse(String((await devtools.send("Page.getAppManifest")).data))).toMatchObject({
    display: "standalone",
  });
});

test("signing out offline says that it has not happened, and a pasted link signs in again", async () => {
  const page = await web.browser.open("/");
  await composer(page).fill("private");
  await web.browser.context.setOffline(true);
  await button(page, "More").click();
  await page.getByRole("menuitem", { name: "Sign out" }).click();
  await button(page.getByRole("dialog"), "Sign out").click();
  await page.getByText("you are still signed in").waitFor();
  await web.browser.context.setOffline(false);
  await button(page.getByRole("dialog"), "Sign out").click();
  await page.getByText("Sign in to Baton").waitFor();
  expect(await page.evaluate("JSON.stringify(localStorage)")).toBe("{}");
  await page.getByLabel("paste it here").fill((await web.cluster.client.api.access.createLoginLink({})).url);
  await page.keyboard.press("Enter");
  await draft(page).toBe("");
});
