import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { routes } from "@baton/protocol";
import { Agent, fetch } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { useMachines } from "../support/machines.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { freePort } from "../support/servers/ports.ts";

const machines = useMachines();

test("behind nginx with the shipped config: gRPC, streams, blobs, the relay, the link, the guardian and cookies", async () => {
  const [inner, pem] = [await freePort(), await machines.certificate("localhost")];
  const { url } = machines.own(await startNginx(machines.root, inner, pem));
  const up = ["up", "--no-node", "--port", `${inner}`, "--public-url", url, "--public-ca", pem.ca];
  await machines.start("hub", [...up, "--database-url", await machines.database()], {
    config: { cluster: { lease_seconds: 3600 } },
  });

  const { api } = machines.client("hub");
  const env = { BATON_TOKEN: (await api.access.createToken({ name: "laptop" })).token };
  const node = await machines.start("box", [
    "join",
    await machines.output("laptop", ["node", "invite", "--quiet"], { env }),
  ]);
  const sent = join(machines.root, "sent");
  mkdirSync(sent);
  writeFileSync(join(sent, "large"), randomBytes(5_000_000));
  expect(
    await machines.output("laptop", ["run", "--send", sent, "--permissions", "full", "wc -c < large"], { env }),
  ).toContain("5000000");
  await machines.output("laptop", ["backup", "through.gz"], { env });

  const dispatcher = new Agent({ connect: { ca: readFileSync(pem.ca) } });
  onTestFinished(() => dispatcher.destroy());
  const post = (path: string, headers: Record<string, string>, body = {}) =>
    fetch(url + path, { dispatcher, method: "POST", headers: { origin: url, ...headers }, body: JSON.stringify(body) });
  const [, code] = (await machines.output("laptop", ["open"], { env })).split("#");
  const [setCookie = ""] = (await post(routes.login, {}, { code })).headers.getSetCookie();
  expect(setCookie).toContain("Secure");
  const cookie = setCookie.split(";")[0] ?? "";
  const [session] = (await api.sessions.list({})).sessions;
  const watch = await post(routes.api("sessions", "watch"), { cookie }, { sessionId: session?.id });
  expect(Buffer.from((await watch.body?.getReader().read())?.value).toString()).toContain("session_updated");
  expect((await post(routes.api("sessions", "list"), { cookie, origin: "https://other.test" })).status).toBe(403);

  await node.kill();
  await eventually(async () => (await api.nodes.list({})).nodes[0]?.state === "offline");
});
