import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { accessibilityFaults, button, stream } from "../../support/clients/browser.ts";
import { setUpWeb, textsOf } from "../../support/clients/web.ts";
import { steps } from "../../support/model/model.ts";
import { bash } from "../../support/sessions.ts";

const web = setUpWeb({ direct: true });

test("a task is started from a form, and its attempts are compared and its branch pushed", async () => {
  web.cluster.model.script = steps(
    ({ body }) => ({ calls: [bash(body.model === "right" ? "seq 2 > made" : "sleep 600")] }),
    "Made it.",
  );
  const cwd = web.cluster.directory();
  const git = (script: string) => execFileSync("sh", ["-c", script], { cwd, encoding: "utf8" });
  git("git init -q && git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m Begin");
  const page = await web.browser.open("/automation");
  await button(page, "Start a task").click();
  await page.getByText("Agents, attempts and limits").click();
  const fields = {
    Prompt: "Make it.",
    Repository: cwd,
    Check: "test -e made",
    "Agents or models": "scripted/slow, scripted/right",
  };
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(value);
  await page.getByLabel("Permissions").selectOption("full");
  expect(await accessibilityFaults(page)).toEqual([]);
  await button(page.getByRole("dialog"), "Start").click();

  await stream(page).getByText("The check passed.").waitFor();
  await page.getByRole("img", { name: "Check passed" }).first().waitFor();
  await button(page, "Details").click();
  await button(page, "Task").click();
  await textsOf(page.locator('td[data-title="Result"]')).toEqual(["stopped", "won"]);
  await button(page, "1 file, +2 -0").click();
  await textsOf(page.getByRole("region", { name: "Changes of attempt 2" }).locator(".added")).toEqual(["1+1", "2+2"]);
  await button(page, "Open a pull request").click();
  await page.getByText("None, but the branch is pushed").waitFor();
  expect(git("git log --all --format= --name-only")).toBe("made\n");
  expect(await accessibilityFaults(page)).toEqual([]);
});
