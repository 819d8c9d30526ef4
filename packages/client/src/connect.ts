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
  /** Another address of the same cluster than the one in the token. */
  url?: string;
}

/** Connects at the first call. An idle client doesn't keep the process alive. */
export function connect({ token, home = batonHome(), url }: ConnectOptions = {}): Client {
  const found = token ?? (process.env.BATON_TOKEN || readLogin(home));
  if (!found) {
    throw new BatonError(
      "unauthenticated",
      "This machine has no cluster to talk to. Start one with `baton up`, or use one with `baton login TOKEN`.",
    );
  }
  const credential = parseToken(found);
  return new Client(new GrpcTransport({ ...credential, url: url ?? credential.url }));
}
