// Who may make each call of the API, and use each HTTP route. `roles.test.ts` tries every row as every caller.
import { randomBytes } from "node:crypto";
import type { Client } from "@baton/client";

/** Each is named for what it is to the session, or other thing, that a request names. */
export const callers = [
  "owner",
  "owning operator",
  "owner's viewer token",
  "writer",
  "reader",
  "viewer with a write share",
  "stranger",
  "operator",
  "operator's viewer token",
  "node",
  "nobody",
] as const;
export type Caller = (typeof callers)[number];

const own: Caller[] = ["owner", "owning operator"];
const operators: Caller[] = ["owning operator", "operator"];
const write: Caller[] = [...own, "writer"];
const stop: Caller[] = [...write, "operator"];
const manage: Caller[] = [...own, "operator"];
/** For what can't be shared. */
const inspect: Caller[] = [...manage, "owner's viewer token", "operator's viewer token"];
const read: Caller[] = [...inspect, "writer", "reader", "viewer with a write share"];
const members: Caller[] = [...stop, "reader", "stranger"];
const users: Caller[] = [...read, "stranger"];

/** What a row can name. All of it is the owner's. */
export interface Owner {
  name: string;
  api: Client["api"];
  /** Shared with the writer, the reader and the viewer. It has never run. */
  sessionId: string;
  /** Another such, for a call that spoils it. */
  newSession(): Promise<{ sessionId: string }>;
  newNode(): Promise<{ name: string }>;
  /** The first user's client. */
  admin: Client["api"];
}

/** Those who are let in, and a request. Anything but a 401, 403, 404 or 5xx counts as let in. */
export type Row = [allowed: readonly Caller[], request?: (owner: Owner) => unknown];

const unique = () => `x${randomBytes(4).toString("hex")}`;
const session = ({ sessionId }: Owner) => ({ sessionId });
const act = (action: object) => (owner: Owner) => ({ ...session(owner), action });
const resume = (settings?: object) => (owner: Owner) => ({ resumeSessionId: owner.sessionId, settings });
const newUser = async ({ admin }: Owner) => ({ name: (await admin.users.add({ name: unique() })).user });
const run = { text: "Hello" };

async function schedule({ api, name }: Owner) {
  return { name: `${name}/${(await api.schedules.add({ name: unique(), cron: "0 0 1 1 *", run })).name}` };
}

async function trigger({ api, name }: Owner) {
  return { name: `${name}/${(await api.triggers.add({ name: unique(), run })).name}` };
}

/** By `service.method`. A call that asks for more by what it is to do has further rows, with a word added. */
export const calls: Record<string, Row> = {
  "access.createToken": [members],
  "access.createToken operator": [operators, () => ({ role: "operator", exactRole: true })],
  "access.createToken join": [operators, () => ({ role: "join" })],
  "access.listTokens": [members],
  "access.revokeToken": [manage, async ({ api }) => ({ id: (await api.access.createToken({})).id })],
  "access.createLoginLink": [users],
  "access.readAudit": [operators],

  "channels.add": [operators, () => ({ dryRun: true })],
  "channels.list": [users],
  "channels.watch": [users],
  "channels.pair": [members, () => ({ name: "telegram" })],
  "channels.remove": [
    operators,
    async ({ admin }) => {
      const login = {
        platform: "telegram",
        account: unique(),
        token: "1:a",
        apiUrl: (await admin.cluster.status()).url,
      };
      return { name: (await admin.channels.add({ name: unique(), login })).name };
    },
  ],
  "channels.claim": [operators, () => ({ runner: "none", leaving: true })],
  "channels.load": [operators],
  "channels.commit": [operators],
  "channels.redeem": [operators],

  "cluster.status": [users],
  "cluster.backup": [operators],
  // The role is checked before the request is read, so this rotates nothing.
  "cluster.rotateKeys": [operators, () => ({ unknownField: 1 })],

  "files.readTree": [read, (owner) => ({ ...session(owner), tree: "current" })],
  "files.writeTree": [own, (owner) => ({ ...session(owner), tree: "base" })],

  "nodes.list": [users],
  "nodes.invite": [members],
  "nodes.drain": [manage, (owner) => owner.newNode()],
  "nodes.undrain": [manage, (owner) => owner.newNode()],
  "nodes.remove": [manage, (owner) => owner.newNode()],

  "notifiers.add": [members],
  "notifiers.list": [users],
  // These two look only among the caller's own, and nobody has one.
  "notifiers.test": [[]],
  "notifiers.remove": [[]],

  "processes.list": [read, session],
  // An id that is too long is refused only after the check of the caller.
  "processes.read": [read, (owner) => ({ ...session(owner), id: "p".repeat(99) })],
  "processes.end": [stop, (owner) => ({ ...session(owner), id: "p".repeat(99) })],

  "schedules.add": [members],
  "schedules.list": [users],
  "schedules.get": [inspect, schedule],
  "schedules.run": [own, schedule],
  "schedules.pause": [manage, schedule],
  "schedules.resume": [own, schedule],
  "schedules.remove": [manage, schedule],

  "secrets.set": [members, () => ({ name: unique().toUpperCase(), value: "a long enough value" })],
  "secrets.set shared": [
    operators,
    () => ({ name: unique().toUpperCase(), value: "a long enough value", shared: true }),
  ],
  "secrets.list": [users],
  "secrets.remove": [
    own,
    async ({ api }) => ({
      name: (await api.secrets.set({ name: unique().toUpperCase(), value: "a long enough value" })).name,
    }),
  ],

  "sessions.create": [members],
  "sessions.create resume": [stop, resume()],
  "sessions.create settings": [
    own,
    async (owner) => resume({ permissions: "full" })({ ...owner, ...(await owner.newSession()) }),
  ],
  "sessions.run": [members, () => run],
  "sessions.run resume": [write, (owner) => ({ ...run, session: resume()(owner) })],
  "sessions.send": [write, (owner) => ({ ...session(owner), ...run })],
  "sessions.send permissions": [own, (owner) => ({ ...session(owner), text: "/permissions full" })],
  "sessions.act": [write, act({ say: run })],
  "sessions.act stop": [stop, act({ stop: {} })],
  "sessions.act approve": [write, act({ answer: { decision: "once" } })],
  "sessions.act always": [own, act({ answer: { decision: "always" } })],
  "sessions.act queueClear": [write, act({ queueClear: {} })],
  "sessions.act processes": [stop, act({ processes: {} })],
  "sessions.act update": [own, act({ update: { allow: ["bash(ls)"] } })],
  "sessions.act forgetRule": [own, act({ forgetRule: "bash(rm)" })],
  "sessions.act move": [own, async (owner) => act({ move: { node: (await owner.newNode()).name } })(owner)],
  "sessions.act newSession": [own, act({ newSession: {} })],
  "sessions.act rewind": [own, act({ rewind: {} })],
  "sessions.act fork": [own, act({ fork: { turn: 0 } })],
  "sessions.watch": [read, session],
  "sessions.read": [read, session],
  "sessions.get": [read, session],
  "sessions.get prefix": [read, ({ sessionId }) => ({ sessionId: sessionId.slice(0, 12) })],
  "sessions.explain": [read, session],
  "sessions.list": [users],
  "sessions.watchList": [users],
  "sessions.getAudience": [members, () => ({ sessionIds: ["\0"] })],
  "sessions.import": [own, session],
  "sessions.delete": [manage, (owner) => owner.newSession()],
  "sessions.usage": [users],
  "sessions.usage session": [read, session],
  "sessions.planRewind": [own, session],
  "sessions.fork": [own, (owner) => ({ ...session(owner), turn: 0 })],
  "sessions.share": [own, (owner) => ({ ...session(owner), user: "admin" })],
  "sessions.unshare": [own, (owner) => ({ ...session(owner), user: "admin" })],

  "triggers.add": [members],
  "triggers.list": [users],
  "triggers.get": [inspect, trigger],
  "triggers.remove": [manage, trigger],

  "users.add": [operators, () => ({ name: unique() })],
  "users.list": [users],
  "users.reset": [operators, newUser],
  "users.remove": [operators, newUser],
};

/** What a client may ask for on `/stream`. */
export const streams: Record<
  string,
  [allowed: readonly Caller[], open: (client: Client, owner: Owner) => Promise<unknown>]
> = {
  shell: [write, (client, { sessionId }) => client.shell(sessionId)],
  port: [write, (client, { sessionId }) => client.openPort(sessionId, 1, { checkOnly: true })],
};

/** By the method and pattern that the router has, with the path to try. WebSockets are `UPGRADE`. */
export const httpRoutes: Record<string, [allowed: readonly Caller[], path?: (owner: Owner) => string][]> = {
  "GET /healthz": [[callers]],
  "OPTIONS /healthz": [[callers]],
  "GET /readyz": [[callers]],
  "OPTIONS /readyz": [[callers]],
  "GET /login": [[callers]],
  // These three take a secret of their own, and no token will do instead.
  "POST /login": [[[]]],
  "POST /hooks/:id": [[[]]],
  "POST /link/enrol": [[[]]],
  "POST /api/*": [[users, () => "/api/cluster/status"]],
  "GET /api/*": [[users, () => "/api/cluster/status"]],
  "UPGRADE /api/*": [[users, () => "/api/sessions/watchList"]],
  "POST /blobs/:id/:verb{(?:put|get)(?:-pack)?|missing}": [
    [read, ({ sessionId }) => `/blobs/${sessionId}/get`],
    [read, ({ sessionId }) => `/blobs/${sessionId}/get-pack`],
    [write, ({ sessionId }) => `/blobs/${sessionId}/put`],
    [write, ({ sessionId }) => `/blobs/${sessionId}/put-pack`],
    [write, ({ sessionId }) => `/blobs/${sessionId}/missing`],
  ],
  "POST /link/:method": [[["node"], () => "/link/renewCredential"]],
  "POST /relay/*": [[["node"], () => "/relay/scripted/facts"]],
  "UPGRADE /nats": [[["node"]]],
  "UPGRADE /stream": [[users]],
  "UPGRADE /link/stream/*": [[["node"], () => "/link/stream/a/b"]],
  "POST /logout": [[[...users, "node"]]],
  "GET /metrics": [[users]],
  "GET /*": [[users, () => "/"]],
};
