import { expect, onTestFinished, test } from "vitest";
import { button, composer, type Engine, openBrowser, say, stream } from "../../support/clients/browser.ts";
import { gone, soon, textsOf } from "../../support/clients/web.ts";
import { useMachines } from "../../support/machines.ts";
import { steps } from "../../support/model/model.ts";
import { startNginx } from "../../support/servers/nginx.ts";
import { freePort } from "../../support/servers/ports.ts";
import { bash, gate } from "../../support/sessions.ts";

const machines = useMachines();

/** Signs in, and takes a turn on Anthropic's wire through an approval, a reload and the inspector. */
async function mainFlow(engine: Engine, flags: string[]) {
  const { opened, open } = gate();
  machines.model.script = steps({ calls: [bash("echo hi > a.txt")] }, { text: "It is **done**.", hold: opened });
  const up = ["up", "--database-url", await machines.database(), ...flags];
  await machines.start(engine, up, { config: { model: "scripted-anthropic/test" } });
  const browser = await openBrowser(machines.client(engine), { engine, ignoreHTTPSErrors: true });
  onTestFinished(browser.close);
  expect(await browser.context.cookies()).toMatchObject([{ secure: true, httpOnly: true }]);

  const page = await browser.open("/");
  await page.getByLabel("Permissions").selectOption("ask");
  await say(page, "Write a file");
  await button(page, "Allow once").click();
  // The model has not finished, so nothing on the way held this back.
  await textsOf(stream(page).locator("strong")).toEqual(["done"]);
  await composer(page).fill("a draft");
  await page.reload();
  await soon(() => composer(page).inputValue()).toBe("a draft");
  open();
  await gone(button(page, "Stop"));
  await textsOf(stream(page).getByRole("article")).toEqual(["Write a file", "It is done."]);

  await button(page, "Details").click();
  await textsOf(page.locator(".diff .added")).toEqual(["1+hi"]);
  await button(page, "Usage").click();
  await textsOf(page.getByRole("definition")).toEqual(["200", "0", "20", "unknown"]);
  await page.getByRole("cell", { name: "scripted-anthropic/test" }).waitFor();
  expect(machines.model.requests.at(-1)?.wire).toBe("anthropic");
  expect(page.url()).toMatch(/^https:/);
  expect(browser.problems).toEqual([]);
}

test("the main flow works in Chromium over the coordinator's own HTTPS", async () => {
  const [port, { cert, key, ca }] = [await freePort(), await machines.certificate("localhost")];
  const address = ["--port", `${port}`, "--public-url", `https://localhost:${port}`, "--public-ca", ca];
  await mainFlow("chromium", [...address, "--tls-cert", cert, "--tls-key", key]);
});

test("and in Firefox, behind nginx with the shipped config", async () => {
  const [port, pem] = [await freePort(), await machines.certificate("localhost")];
  const { url } = machines.own(await startNginx(machines.root, port, pem));
  await mainFlow("firefox", ["--port", `${port}`, "--public-url", url, "--public-ca", pem.ca]);
});
