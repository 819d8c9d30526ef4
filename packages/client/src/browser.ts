import { Client } from "./client.ts";
import { BrowserTransport } from "./http.ts";

export type { Shell } from "./shell.ts";
export type { Client };

/** Talks to the coordinator at `origin`, which served the page. */
export function connectFromPage(origin: string): Client {
  return new Client(new BrowserTransport(origin));
}
