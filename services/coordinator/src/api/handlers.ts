import { BatonError, type Endpoint, type services } from "@baton/protocol";
import { parseTraceparent } from "@baton/telemetry";
import type { Authenticator, Proof } from "../auth/authenticator.ts";
import { isRole, requireRole } from "../session/access.ts";
import { type AccessParts, accessApi } from "./access.ts";
import { type AuthoriseParts, authoriseStream } from "./authorise.ts";
import { type AutomationParts, schedulesApi, triggersApi } from "./automation.ts";
import type { Call, Handlers } from "./call.ts";
import { type ChannelsParts, channelsApi } from "./channels.ts";
import { type ClusterParts, clusterApi } from "./cluster.ts";
import { type FilesParts, filesApi } from "./files.ts";
import { chatServices, type Need, needs } from "./needs.ts";
import { type NodesParts, nodesApi } from "./nodes.ts";
import { type NotifiersParts, notifiersApi } from "./notifiers.ts";
import { processesApi } from "./processes.ts";
import { secretsApi } from "./secrets.ts";
import { type SessionsParts, sessionsApi } from "./sessions.ts";
import { type UsersParts, usersApi } from "./users.ts";

type ApiParts = AccessParts &
  AutomationParts &
  NotifiersParts &
  ChannelsParts &
  ClusterParts &
  FilesParts &
  NodesParts &
  SessionsParts &
  UsersParts;

/** A call from any transport. Its body is read only after its caller is authenticated. */
export interface IncomingCall extends Pick<Call, "connection"> {
  proof: Proof | undefined;
  traceparent: string | undefined;
  read(): unknown;
}

const neverAborted = new AbortController().signal;

/** The one implementation behind gRPC, HTTP and WebSocket, with the checks that every call passes. */
export class Api {
  readonly #authenticator: Authenticator;
  readonly #parts: AuthoriseParts;
  readonly #handlers: Record<string, Record<string, unknown>>;

  constructor(parts: ApiParts) {
    this.#authenticator = parts.authenticator;
    this.#parts = parts;
    this.#handlers = {
      access: accessApi(parts),
      channels: channelsApi(parts),
      cluster: clusterApi(parts),
      files: filesApi(parts),
      nodes: nodesApi(parts),
      notifiers: notifiersApi(parts),
      schedules: schedulesApi(parts),
      secrets: secretsApi(parts),
      processes: processesApi(parts),
      sessions: sessionsApi(parts),
      users: usersApi(parts),
      triggers: triggersApi(parts),
    } satisfies { [S in keyof typeof services]: Handlers<S> };
  }

  unary(endpoint: Endpoint, incoming: IncomingCall): Promise<unknown> {
    return this.#call(endpoint, incoming, neverAborted);
  }

  /** Passes each message to `write`, and awaits its result. Abort `controller` when the client disconnects. */
  async stream(
    endpoint: Endpoint,
    incoming: IncomingCall,
    controller: AbortController,
    write: (message: unknown) => Promise<unknown> | undefined,
  ): Promise<void> {
    const { signal } = controller;
    const unguard = this.#authenticator.guard(incoming.proof, controller);
    try {
      for await (const message of (await this.#call(endpoint, incoming, signal)) as AsyncIterable<unknown>) {
        signal.throwIfAborted();
        await write(message);
      }
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      unguard();
    }
  }

  async #call(
    { service, key }: Endpoint,
    { proof, traceparent = "", connection, read }: IncomingCall,
    signal: AbortSignal,
  ): Promise<unknown> {
    const caller = await this.#authenticator.client(proof);
    if (caller.isChat && !chatServices.includes(service)) throw new BatonError("forbidden", "A chat can't do that.");
    const need = (needs[service] as Record<string, Need>)[key] as Need;
    requireRole(caller, isRole(need) ? need : need === "read" ? "viewer" : "member");
    const request = (await read()) as { sessionId: string };
    if (!isRole(need))
      request.sessionId = await authoriseStream(this.#parts, { caller, signal }, need, request.sessionId);
    const handler = this.#handlers[service]?.[key] as (request: unknown, call: Call) => unknown;
    return handler(request, {
      caller,
      signal,
      connection,
      traceparent: parseTraceparent(traceparent) ? traceparent : "",
    });
  }
}

/** The abort reason of a stream whose client has disconnected. */
export const clientGone = new BatonError("unavailable", "The client has gone.");
