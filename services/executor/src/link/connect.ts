import type { Bus } from "@baton/link";
import {
  BatonError,
  hasCode,
  linkProtocol,
  type NatsCredential,
  type NodeProfile,
  type Welcome,
} from "@baton/protocol";
import { callByHttp, persist } from "./calls.ts";
import { Link, type LinkOptions } from "./link.ts";

export interface ConnectOptions extends Omit<LinkOptions, "bus" | "welcome"> {
  boot: number;
  profile: NodeProfile;
  /** Rejects with `unavailable` if another attempt may succeed. */
  dial(credential: NatsCredential, renew: () => Promise<NatsCredential>): Promise<Bus>;
}

async function startBoot({ http, boot, profile }: ConnectOptions): Promise<Welcome> {
  const tooOld = `The coordinator at ${http.url} runs an older Baton than this node, and can't work with it. Upgrade the coordinators first, then start the node again.`;
  try {
    const welcome = await callByHttp(http, "startBoot", { boot, profile }, 10_000);
    if (!welcome.capabilities.includes(linkProtocol)) throw new BatonError("conflict", tooOld);
    return welcome;
  } catch (error) {
    // Release 0.1.0 lacks this call, and so has assigned this boot nothing.
    if (hasCode(error, "not_found")) throw new BatonError("conflict", tooOld);
    if (!hasCode(error, "unauthenticated")) throw error;
    throw new BatonError(
      "unauthenticated",
      `The cluster at ${http.url} doesn't know this node. Join it with a new invite.`,
    );
  }
}

async function renewCredential({ http }: ConnectOptions): Promise<NatsCredential> {
  const credential = await callByHttp(http, "renewCredential", {}, 3000);
  http.followCa(credential.caChange);
  return credential;
}

/** Starts a boot of the node. It waits as long as it takes, since a node may well start before its coordinator. */
export function connectLink(options: ConnectOptions): Promise<Link> {
  const { http, dial, log } = options;
  return persist(options, undefined, async (failures) => {
    try {
      const welcome = await startBoot(options);
      http.learn(welcome.coordinatorUrls);
      const { natsJwt: jwt, natsJwtLifeMs: lifeMs, caChange } = welcome;
      http.followCa(caChange);
      const bus = await dial({ jwt, lifeMs, caChange }, () => renewCredential(options));
      return new Link({ ...options, bus, welcome });
    } catch (error) {
      if (failures === 3 && hasCode(error, "unavailable")) log.warn(`${error.message} Still trying.`);
      throw error;
    }
  });
}
