import { connect } from "@baton/client";
import { expect, onTestFinished, test } from "vitest";
import { accessibilityFaults, button, composer, openBrowser, say, stream } from "../../support/clients/browser.ts";
import { setUpWeb } from "../../support/clients/web.ts";
import { runTurn } from "../../support/sessions.ts";

const web = setUpWeb({ direct: true });

test("an operator adds a user, shares a session with them, and removes them", async () => {
  const { client, model } = web.cluster;
  model.script = () => "Done.";
  const page = await web.browser.open("/people");
  const dialog = page.getByRole("dialog");
  await button(page, "Add a user").click();
  await dialog.getByLabel("Name").fill("ann");
  await button(dialog, "Add").click();
  const token = /baton_\S+/.exec(await dialog.getByText("baton login").innerText())?.[0];
  await page.keyboard.press("Escape");
  await button(page, "Remove ann").waitFor();
  expect(await accessibilityFaults(page)).toEqual([]);

  const [first] = await runTurn(client, "Hello");
  const path = `/s/${first?.sessionId}`;
  async function share(write: boolean) {
    await button(page, "Session actions").click();
    await page.getByRole("menuitem", { name: "Share" }).click();
    await dialog.getByLabel("They can also write").setChecked(write);
    expect(await accessibilityFaults(page)).toEqual([]);
    await button(dialog, "Share").click();
    await dialog.getByText(write ? "run commands there as you" : "can read the conversation").waitFor();
    await page.keyboard.press("Escape");
  }
  await page.goto(path);
  await share(false);

  const browser = await openBrowser(connect({ token }));
  onTestFinished(browser.close);
  const anns = await browser.open(path);
  await anns.getByText("This session is admin's, and you can only watch.").waitFor();
  expect(await composer(anns).or(button(anns, "Session actions")).count()).toBe(0);
  await share(true);
  await say(anns, "From Ann");
  await stream(page).getByRole("article", { name: "ann" }).getByText("From Ann").waitFor();

  await page.goto("/people");
  await button(page, "Remove ann").click();
  await button(dialog, "Remove").click();
  await anns.getByText("Sign in to Baton").waitFor();
});
