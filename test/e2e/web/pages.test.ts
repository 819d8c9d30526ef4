// Finds the pages, forms and tabs by looking, so a new one is checked as soon as it is listed.
import { join } from "node:path";
import type { Locator, Page } from "playwright-core";
import { expect, test } from "vitest";
import { testAgent } from "../../support/acp-agent.ts";
import { accessibilityFaults, button, say } from "../../support/clients/browser.ts";
import { gone, setUpWeb } from "../../support/clients/web.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, write } from "../../support/sessions.ts";

const web = setUpWeb({
  nodes: { laptop: ["--kind", "local"] },
  config: { agents: { helper: testAgent("helper") } },
  direct: true,
});

/** With SCREENSHOTS=DIR, each view is also saved there, in all four looks. */
const { SCREENSHOTS } = process.env;
const looks = [
  { colorScheme: "dark", width: 390 },
  ...(SCREENSHOTS
    ? ([
        { colorScheme: "light", width: 390 },
        { colorScheme: "dark", width: 1280 },
      ] as const)
    : []),
  { colorScheme: "light", width: 1280 },
] as const;

const controlsOffScreen = `[...document.querySelectorAll("button, select, input, a")]
  .filter((control) => control.checkVisibility({ visibilityProperty: true }) && !control.closest(".prose"))
  .filter((control) => control.getBoundingClientRect().right > innerWidth + 1)
  .map((control) => control.outerHTML.slice(0, 160))`;

async function check(page: Page, name: string) {
  for (const { colorScheme, width } of looks) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    await page.setViewportSize({ width, height: 800 });
    const view = `${name}-${colorScheme}-${width}`;
    if (SCREENSHOTS) await page.screenshot({ path: join(SCREENSHOTS, `${view}.png`), animations: "disabled" });
    expect.soft(await accessibilityFaults(page), view).toEqual([]);
    expect.soft(await page.evaluate(controlsOffScreen), view).toEqual([]);
  }
}

async function checkDialog(page: Page, name: string, opener: Locator) {
  await opener.click();
  await page.getByRole("dialog").waitFor();
  await check(page, name);
  await page.keyboard.press("Escape");
  await gone(page.getByRole("dialog"));
}

test("a session of an outside agent, its history and each of its tabs", async () => {
  const reply = "I added **notes.md**:\n\n- one line\n- and `another`";
  const work = steps({ text: "I will write it.", calls: [write("notes.md", "# Notes\n"), bash("ls")] }, reply);
  web.cluster.model.script = (request) => (request.prompt.includes("nothing") ? "" : work(request));
  const { page, window } = await web.chat("Start some notes", {
    settings: { agent: "helper", model: "scripted/test" },
  });
  await window.seen("done");
  await say(page, "Now say nothing");
  await page.getByText("The agent helper ended without a reply.").waitFor();
  await button(page, "Changes of turn 1").click();
  await page.locator(".turn-end .diff").waitFor();
  await check(page, "session");
  await checkDialog(page, "rewind", button(page, "Rewind to the end of turn 1"));
  await button(page, "Session actions").click();
  await checkDialog(page, "share", page.getByRole("menuitem", { name: "Share" }));

  await button(page, "Details").click();
  const tabs = await page.locator(".tabs button").allTextContents();
  expect(tabs).toEqual(expect.arrayContaining(["Changes", "Files", "Timeline", "Usage"]));
  for (const tab of tabs) {
    await button(page.locator(".tabs"), tab).click();
    await page.locator(".inspected > *").first().waitFor();
    await check(page, `tab-${tab}`);
  }
}, 180_000);

test("every page of the cluster, and each form that adds something", async () => {
  const { client, model } = web.cluster;
  const run = { text: "Update the dependencies, and fix whatever breaks" };
  await client.api.schedules.add({ name: "nightly-update", cron: "0 3 1 1 *", run });
  await client.api.triggers.add({ name: "on-issue", run });
  await client.api.secrets.set({ name: "GITHUB_TOKEN", value: "a long enough value" });
  await client.api.users.add({ name: "guest" });
  model.script = steps({ calls: [bash("rm -r build")] });
  await (await begin(client, "Clean the build", { settings: { permissions: "ask" } })).becomes("needs_input");

  const page = await web.browser.open("/");
  await page.getByText("What should we work on?").waitFor();
  await check(page, "welcome");
  await button(page, "More").click();
  const titles = await page.getByRole("menuitem").filter({ hasNotText: "Sign out" }).allTextContents();
  await page.keyboard.press("Escape");
  expect(titles).toEqual(expect.arrayContaining(["Nodes", "Automation", "People", "Usage", "Secrets"]));
  for (const title of titles) {
    await button(page, "More").click();
    await page.getByRole("menuitem", { name: title }).click();
    await page.getByRole("region", { name: title, exact: true }).locator("table, .card").first().waitFor();
    await check(page, `page-${title}`);
    const adders = await page.locator("main button:has(.lucide-plus)").all();
    for (const [index, adder] of adders.entries()) await checkDialog(page, `page-${title}-form-${index}`, adder);
  }
}, 180_000);
