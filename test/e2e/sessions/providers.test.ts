import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../../support/cluster.ts";
import { begin, runTurn } from "../../support/sessions.ts";

test("HTTPS_PROXY is used for a provider, directly and by the relay, but never for a local model", async () => {
  const asked: string[] = [];
  const proxy = createServer().on("connect", ({ url = "" }, socket) => {
    asked.push(url);
    socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const url = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const providers = (name: string, port: number) => ({
    providers: { [name]: { type: "openai", base_url: `https://127.0.0.1:${port}/v1` } },
  });
  const env = { https_proxy: url, http_proxy: url, no_proxy: "" };
  const cluster = await startCluster({ nodes: {}, env, config: providers("relayed", 1) });
  onTestFinished(() => cluster.stop());
  cluster.options.config = providers("direct", 2);
  await cluster.join("a");

  expect((await runTurn(cluster.client, "go")).at(-1)).toMatchObject({ reason: "completed" });
  expect(asked).toEqual([]);
  for (const model of ["relayed/m", "direct/m"]) {
    const window = await begin(cluster.client, "go", { settings: { model } });
    await window.seen("retry");
    await window.send("/stop");
  }
  expect(new Set(asked)).toEqual(new Set(["127.0.0.1:1", "127.0.0.1:2"]));
});
