import { BatonError, secretOf } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { LRUCache } from "lru-cache";
import { type Actor, lesserRole } from "../session/access.ts";
import { findCredential } from "../store/credentials.ts";
import { findNodeBySecret } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import { findActor } from "../store/users.ts";
import { Throttle } from "./throttle.ts";

export interface Client extends Actor {
  kind: "client";
  /** The token presented, or the one that a cookie derives from. */
  tokenId: string;
  /** A channel's runner, acting for a paired chat. */
  isChat: boolean;
}

export interface NodePrincipal {
  kind: "node";
  nodeId: string;
}

export type Principal = Client | NodePrincipal;

/** What a caller presented. */
export interface Proof {
  via: "bearer" | "cookie";
  secret: string;
}

/** A revocation is announced at once. If the announcement is lost, it takes this long. */
const recheckMs = 2000;

export function bearerProof(authorization: string | undefined): Proof | undefined {
  const [, token] = /^Bearer\s+(.+)$/i.exec(authorization ?? "") ?? [];
  return token ? { via: "bearer", secret: secretOf(token) } : undefined;
}

export function requireProof(proof: Proof | undefined): Proof {
  if (proof) return proof;
  const message = "This needs a token. Send `Authorization: Bearer TOKEN`, or sign a browser in with `baton open`.";
  throw new BatonError("unauthenticated", message);
}

export function requireClient(principal: Principal): Client {
  if (principal.kind === "client") return principal;
  throw new BatonError("forbidden", "A node's token can't call the API. Make one with `baton token create`.");
}

export function requireNode(principal: Principal): NodePrincipal {
  if (principal.kind === "node") return principal;
  throw new BatonError("forbidden", "Only a node may call this.");
}

/** Identifies callers, and ends their open streams when their credential is revoked. */
export class Authenticator {
  readonly throttle: Throttle;
  readonly #known: LRUCache<string, Principal, Proof>;
  readonly #survivors = new WeakSet<AbortController>();
  readonly #furtherChecks = new WeakMap<AbortSignal, () => Promise<unknown>>();
  readonly #open = new Map<AbortController, Proof>();
  /** Part of each cache key, and raised at each revocation, so a lookup that began before one is never reused. */
  #generation = 0;

  constructor(store: Store, clock: Clock) {
    this.throttle = new Throttle(store, clock);
    this.#known = new LRUCache({
      max: 10_000,
      ttl: recheckMs,
      ttlResolution: 0,
      perf: { now: (): number => clock.monotonic() },
      fetchMethod: (_key, _stale, { context }): Promise<Principal | undefined> =>
        this.throttle.attempt(context.secret, () => lookUp(store, context)),
    });
  }

  async identify(given: Proof | undefined): Promise<Principal> {
    const proof = requireProof(given);
    const principal = await this.#known.fetch(`${this.#generation} ${proof.via} ${proof.secret}`, { context: proof });
    if (principal) return principal;
    const message =
      proof.via === "cookie"
        ? "This browser's sign-in has ended. Run `baton open` for a new link."
        : "This token is unknown or was revoked. Make one with `baton token create`, then `baton login TOKEN`.";
    throw new BatonError("unauthenticated", message);
  }

  async client(proof: Proof | undefined): Promise<Client> {
    return requireClient(await this.identify(proof));
  }

  /**
   * Aborts `controller` if the credential is revoked. With `survivesShutdown`, `abortAll` leaves it running. Call the
   * result when the stream ends.
   */
  guard(proof: Proof | undefined, controller: AbortController, survivesShutdown = false): () => void {
    if (survivesShutdown) this.#survivors.add(controller);
    if (proof) this.#open.set(controller, proof);
    return (): void => void this.#open.delete(controller);
  }

  /** Has a guarded stream end also when `check` refuses. */
  alsoCheck(signal: AbortSignal, check: () => Promise<unknown>): void {
    this.#furtherChecks.set(signal, check);
  }

  /** Drops the cache after a revocation, and checks the open streams again. */
  forget(): Promise<void> {
    this.#generation++;
    return this.recheck();
  }

  async recheck(): Promise<void> {
    const checks = [...this.#open].map(async ([controller, proof]) => {
      try {
        await this.identify(proof);
        await this.#furtherChecks.get(controller.signal)?.();
      } catch (error) {
        // Only a refusal ends a stream. A database error does not.
        if (error instanceof BatonError) controller.abort(error);
      }
    });
    await Promise.all(checks);
  }

  abortAll(reason: BatonError): void {
    for (const controller of this.#open.keys()) if (!this.#survivors.has(controller)) controller.abort(reason);
  }
}

async function lookUp(store: Store, { via, secret }: Proof): Promise<Principal | undefined> {
  const credential = await findCredential(store.sql, via === "cookie" ? "cookie" : ["token", "chat"], secret);
  const user = credential && (await findActor(store.sql, credential.userId));
  if (user && credential.role !== "join") {
    const tokenId = credential.tokenId ?? credential.id;
    return {
      kind: "client",
      ...user,
      role: lesserRole(credential.role, user.role),
      tokenId,
      isChat: credential.kind === "chat",
    };
  }
  const node = via === "bearer" ? await findNodeBySecret(store, secret) : undefined;
  if (node?.standing === "removed") throw new BatonError("forbidden", removedMessage);
  return node && { kind: "node", nodeId: node.id };
}

export const removedMessage =
  "This node was removed from the cluster. To add it again, run `baton join` with a new invite.";
