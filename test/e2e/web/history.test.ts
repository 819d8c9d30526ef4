import { expect, test } from "vitest";
import { accessibilityFaults, button, say, stream } from "../../support/clients/browser.ts";
import { setUpWeb, soon, textsOf } from "../../support/clients/web.ts";
import { steps } from "../../support/model/model.ts";
import { bash, runTurn } from "../../support/sessions.ts";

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
  await button(page, "Changes, timeline and usage").click();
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
  await button(page, "Changes, timeline and usage").click();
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
