import { batonHome } from "@baton/config/home";
import { BatonError, parseToken } from "@baton/protocol";
import { Client } from "./client.ts";
import { GrpcTransport } from "./grpc.ts";
import { readLogin } from "./login.ts";

export interface ConnectOptions {
  /** By default `BATON_TOKEN`, or else the login of `home`. */
  token?: string;
  /** By default `BATON_HOME`, or else `~/.baton`. */
  home?: string;
  /** Another address of the same cluster than the one in the token. By default `BATON_URL`. */
  url?: string;
}

/** Connects at the first call. An idle client doesn't keep the process alive. */
export function connect({ token, home = batonHome(), url = process.env.BATON_URL }: ConnectOptions = {}): Client {
  const found = token ?? (process.env.BATON_TOKEN || readLogin(home));
  if (!found) {
    throw new BatonError(
      "unauthenticated",
      "This machine has no cluster to talk to. Start one with `baton up`, or use one with `baton login TOKEN`.",
    );
  }
  if (url && !/^https?:$/.test(URL.canParse(url) ? new URL(url).protocol : "")) {
    throw new BatonError("invalid", `The cluster's address must begin with http:// or https://, and is "${url}".`);
  }
  const credential = parseToken(found, url);
  return new Client(new GrpcTransport({ ...credential, url: new URL(url || credential.url).origin }));
}
