import { once } from "node:events";
import { connect } from "node:net";
import postgres from "postgres";
import { expect, onTestFinished, test } from "vitest";
import { startNats } from "./nats.ts";
import { startPostgres } from "./postgres.ts";
import { startProxy } from "./proxy.ts";

function greeting(url: string) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  return once(socket, "data")
    .then(String)
    .finally(() => socket.destroy());
}

test("a private Postgres syncs, can be killed, and comes back with its rows", async () => {
  const server = await startPostgres();
  onTestFinished(() => server.stop());
  const query = (text: string) => {
    const sql = postgres(server.url);
    return sql.unsafe(text).finally(() => sql.end());
  };
  await query("create table kept as select current_setting('fsync') as fsync");

  await server.kill();
  await expect(greeting(server.url)).rejects.toThrow();
  await server.restart();

  expect([...(await query("select * from kept"))]).toEqual([{ fsync: "on" }]);
});

test("a proxy that is cut off holds traffic until it heals", async () => {
  const nats = await startNats(({ listen }) => `listen: "${listen}"`);
  const proxy = await startProxy([nats.url]);
  onTestFinished(() => nats.stop().then(proxy.stop));

  proxy.cutOff();
  const held = greeting(proxy.url);
  await nats.freeze();
  await nats.thaw();
  expect(await Promise.race([held, greeting(nats.url).then(() => "direct first")])).toBe("direct first");
  proxy.heal();

  expect(await held).toMatch(/^INFO /);
});
