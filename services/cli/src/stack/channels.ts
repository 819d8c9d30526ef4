import { setTimeout as sleep } from "node:timers/promises";
import type { ChannelRunner } from "@baton/channels";
import { type Client, connect } from "@baton/client";
import { formatToken, parseToken } from "@baton/protocol";
import type { Logger } from "pino";

const reopenMs = 1000;

/** Runs the channels service, which is loaded only once the cluster has a channel. */
export function superviseChannels(token: string, log: Logger): { stop(): Promise<void> } {
  const client = connect({ token });
  const connectAs = (secret: string): Client => connect({ token: formatToken({ ...parseToken(token), secret }) });
  const stopping = new AbortController();
  const { signal } = stopping;
  let runner: ChannelRunner | undefined;

  async function watch(): Promise<void> {
    for await (const { channels } of client.api.channels.watch({}, { signal })) {
      runner?.refresh();
      if (channels.length > 0)
        runner ??= new (await import("@baton/channels")).ChannelRunner({ client, connectAs }, log);
    }
  }

  async function keepWatching(): Promise<never> {
    for (;;) {
      await watch().catch((err) => log.debug({ err }, "Can't watch the channels"));
      await sleep(reopenMs, undefined, { signal });
    }
  }

  const watching = keepWatching().catch(() => {});
  return {
    async stop(): Promise<void> {
      stopping.abort();
      await watching;
      await runner?.stop();
      client.close();
    },
  };
}
