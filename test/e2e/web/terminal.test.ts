import { expect, test } from "vitest";
import { sleeper } from "../../../packages/tools/src/testing.ts";
import { accessibilityFaults, button } from "../../support/clients/browser.ts";
import { setUpWeb, soon } from "../../support/clients/web.ts";
import { steps } from "../../support/model/model.ts";
import { bash } from "../../support/sessions.ts";

const web = setUpWeb({ direct: true });

test("the terminal is fetched when opened and outlives its tab, and the Processes tab ends a command", async () => {
  const { sleep, count } = sleeper();
  web.cluster.model.script = steps({ calls: [bash(`echo listening; ${sleep}`, { background: true })] }, "Started.");
  const { page, window } = await web.chat("go");
  await window.seen("done");
  await button(page, "Details").click();
  const fetched = () =>
    page.evaluate<string>("performance.getEntriesByType('resource').map(({ name }) => name).join()");
  expect(await fetched()).not.toContain("TerminalTab");

  await button(page, "Terminal").click();
  await page.getByText("Shift+Tab leaves").waitFor();
  expect(await fetched()).toContain("TerminalTab");
  await page.keyboard.type("printf '\\033[38;2;0;0;200m%s\\033[0m\\n' blue-$((6 * 7))\n");
  await page.getByText("blue-42").waitFor();
  expect(await page.getByText("blue-42").getAttribute("style")).toContain("rgb(0, 0, 200)");
  await page.keyboard.press("Escape");
  await page.keyboard.press("Control+c");
  expect(await accessibilityFaults(page)).toEqual([]);

  await button(page, "Processes").click();
  const list = page.getByRole("list", { name: "Background commands" });
  await list.getByText("listening", { exact: true }).waitFor();
  await list.getByText("a user's shell").waitFor();
  expect(await accessibilityFaults(page)).toEqual([]);
  await list.getByRole("button", { name: /^End echo/ }).click();
  await list.getByText("Killed by SIGTERM").waitFor();
  expect(count()).toBe(0);

  await button(page, "Terminal").click();
  await soon(() => page.locator(".xterm-rows").innerText()).toContain("blue-42");
  await page.keyboard.type("exit 5\n");
  await page.getByText("The shell exited with status 5.").waitFor();
});
