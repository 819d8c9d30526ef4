import type { BinaryReader, BinaryWriter } from "@bufbuild/protobuf/wire";
import { AccessDefinition } from "./gen/baton/v1/access.ts";
import { NotifiersDefinition, SchedulesDefinition, TriggersDefinition } from "./gen/baton/v1/automation.ts";
import { ChannelsDefinition } from "./gen/baton/v1/channels.ts";
import { ClusterDefinition } from "./gen/baton/v1/cluster.ts";
import { Events } from "./gen/baton/v1/events.ts";
import { FilesDefinition } from "./gen/baton/v1/files.ts";
import { NodesDefinition } from "./gen/baton/v1/nodes.ts";
import { ProcessesDefinition } from "./gen/baton/v1/processes.ts";
import { SecretsDefinition } from "./gen/baton/v1/secrets.ts";
import { SessionsDefinition } from "./gen/baton/v1/sessions.ts";
import { UsersDefinition } from "./gen/baton/v1/users.ts";
import { eventFromJson, eventToJson, fromWireEvents, toWireEvent } from "./session/events.ts";

/** The public API. Servers and clients are derived from this, for gRPC and for HTTP. */
export const services = {
  access: AccessDefinition,
  channels: ChannelsDefinition,
  cluster: ClusterDefinition,
  files: FilesDefinition,
  nodes: NodesDefinition,
  notifiers: NotifiersDefinition,
  schedules: SchedulesDefinition,
  secrets: SecretsDefinition,
  processes: ProcessesDefinition,
  sessions: SessionsDefinition,
  users: UsersDefinition,
  triggers: TriggersDefinition,
} as const;

export interface Codec<T = unknown> {
  encode(message: T, writer?: BinaryWriter): BinaryWriter;
  decode(input: Uint8Array | BinaryReader): T;
  fromJSON(json: unknown): T;
  toJSON(message: T): unknown;
  create(partial?: unknown): T;
}

export interface Method {
  requestType: Codec;
  responseType: Codec;
  responseStream: boolean;
  name: string;
}

export type RequestOf<M extends Method> = ReturnType<M["requestType"]["decode"]>;
export type ResponseOf<M extends Method> = ReturnType<M["responseType"]["decode"]>;
/** A request with any of its fields left out. */
export type Loose<C extends Codec> = NonNullable<Parameters<C["create"]>[0]>;

export interface Endpoint extends Method {
  service: keyof typeof services;
  /** The method's name in code and in HTTP paths. */
  key: string;
  grpcPath: string;
}

export const endpoints: readonly Endpoint[] = Object.entries(services).flatMap(([service, { fullName, methods }]) =>
  Object.entries<Method>(methods).map(([key, method]) => ({
    ...method,
    service: service as keyof typeof services,
    key,
    grpcPath: `/${fullName}/${method.name}`,
  })),
);

/** The trailer in which a gRPC error carries Baton's own code. */
export const errorCodeTrailer = "baton-code";

/** Proto's JSON mapping, except that events are flat: `{type, sessionId, seq, …}`. */
export function messageToJson(codec: Codec, message: unknown): unknown {
  if (codec !== Events) return codec.toJSON(message);
  return { events: fromWireEvents((message as Events).events).map(eventToJson) };
}

export function messageFromJson(codec: Codec, json: unknown): unknown {
  if (codec !== Events) return codec.fromJSON(json);
  return { events: (json as { events: object[] }).events.map((event) => toWireEvent(eventFromJson(event))) };
}
