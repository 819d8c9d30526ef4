/** NATS subjects. A node may publish only below `baton.up.<its id>` and subscribe only below `baton.down.<its id>`. */
export const subjects = {
  allUp: (nodeId: string): string => `baton.up.${nodeId}.>`,
  allDown: (nodeId: string): string => `baton.down.${nodeId}.>`,
  heartbeat: (nodeId: string): string => `baton.up.${nodeId}.call.all.heartbeat`,
  live: (nodeId: string): string => `baton.up.${nodeId}.live`,
  /** `method` is a key of `LinkDefinition.methods`. */
  call: (nodeId: string, coordinatorId: string, method: string): string =>
    `baton.up.${nodeId}.call.${coordinatorId}.${method}`,
  notices: (nodeId: string): string => `baton.down.${nodeId}.notices`,
  /** `method` is a key of `NodeCallsDefinition.methods`. */
  nodeCall: (nodeId: string, method: string): string => `baton.down.${nodeId}.call.${method}`,
  /** The prefix of the subjects on which a node takes replies. */
  nodeInbox: (nodeId: string): string => `baton.down.${nodeId}.reply`,
  /** The same for a coordinator, and the replies of one node. */
  coordinatorInbox: (nodeId: string, coordinatorId: string): string => `baton.up.${nodeId}.reply.${coordinatorId}`,
  commits: "baton.coordinators.commits",
  channelsChanged: "baton.coordinators.channels",
  /** Asks every coordinator who is watching some sessions. */
  audienceWanted: "baton.coordinators.audience",
  audience: (requestId: string): string => `baton.coordinators.audience.${requestId}`,
  /** Each coordinator says every second that it is there. One that is alone need not publish its commits. */
  presence: "baton.coordinators.presence",
  revocations: "baton.coordinators.revocations",
  /** One message of a stream whose client and node have reached different coordinators. */
  stream: (toId: string, fromId: string, streamId: string, seq: number | "*"): string =>
    `baton.coordinators.stream.${toId}.${fromId}.${streamId}.${seq}`,
} as const;

/** Paths on the coordinator's port. Each takes `Authorization: Bearer`, and fails with JSON `{code, message}`. */
export const routes = {
  /** POST JSON. A stream comes as server-sent events, or over a WebSocket whose first message is the request. */
  api: (service: string, method: string): string => `/api/${service.toLowerCase()}/${method}`,
  /** POST the protobuf request; the reply is the protobuf response. */
  link: (method: string): string => `/link/${method}`,
  /** POST `Blobs`. A node names a session that it holds. */
  putBlobs: (sessionId: string): string => `/blobs/${sessionId}/put`,
  getBlobs: (sessionId: string): string => `/blobs/${sessionId}/get`,
  /** POST hashes, one a line, for those that the session lacks or for a pack of them. POST a pack to store it. */
  packs: (sessionId: string, verb: "missing" | "get-pack" | "put-pack"): string => `/blobs/${sessionId}/${verb}`,
  /** Stands in for the provider's base URL. */
  relay: (provider: string): string => `/relay/${encodeURIComponent(provider)}`,
  /** Below `relay`. POST JSON `{model}`, for what the provider's server says of that model. */
  relayedFacts: "/facts",
  /** POST anything, with the trigger's own secret as a signature or a bearer token. */
  trigger: (id: string): string => `/hooks/${id}`,
  /** A WebSocket of `StreamFrame`s, for a shell or a forwarded connection. */
  stream: "/stream",
  /** The node's end of it, by the fields of its `StreamAddress`. */
  nodeStream: (coordinatorId: string, streamId: string): string => `/link/stream/${coordinatorId}/${streamId}`,
  /** NATS over WebSocket. */
  nats: "/nats",
  /** POST JSON `{code}`, from the fragment of a login link, for a cookie. */
  login: "/login",
  logout: "/logout",
  /** GET, in Prometheus's text format. */
  metrics: "/metrics",
  /** GET, with no credential. They say nothing but their status. */
  liveness: "/healthz",
  readiness: "/readyz",
} as const;

/** Options for a NATS client, which by itself ignores `tls://` and speaks plain text to a server that offers no TLS. */
export function natsServers(urls: string[]): { servers: string[]; tls?: object } {
  return urls.some((url) => /^tls:/i.test(url)) ? { servers: urls, tls: {} } : { servers: urls };
}
