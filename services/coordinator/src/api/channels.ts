import { randomInt } from "node:crypto";
import type { Config } from "@baton/config";
import {
  type AddChannelRequest,
  BatonError,
  BotLogin,
  Channel,
  type ChannelLeases,
  type ChannelList,
  CreateRequest,
  type Empty,
  type PairingCode,
  type Redemption,
  subjects,
} from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import type { ClusterBus } from "../link/nats.ts";
import type { Registry } from "../registry/registry.ts";
import { type Actor, may, requireRole } from "../session/access.ts";
import { checkName, invalid } from "../session/checks.ts";
import { createSession } from "../session/create.ts";
import { writeAudit } from "../store/audit.ts";
import { deleteChannel, deleteChat, listChannels, saveChannel, saveCode } from "../store/channels.ts";
import {
  claimChannels,
  commitChannel,
  loadChannel,
  pairChat,
  releaseChannels,
  underLease,
} from "../store/channels-state.ts";
import { readNodes } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import type { Call, Handlers } from "./call.ts";

export interface ChannelsParts {
  store: Store;
  bus: ClusterBus;
  config: Config;
  registry: Registry;
  clock: Clock;
}

const platforms = ["telegram", "wechat"];
/** No 0, 1, I or O, which are mistaken for each other. */
const codeLetters = "23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
/** How long a lost wake-up can delay the start of a cluster's first channel. */
const backstopMs = 10_000;

function chooseName(existing: readonly Channel[], asked: string, { platform, account }: BotLogin): string {
  if (!/^([\p{L}\p{N}][\p{L}\p{N}._-]{0,62})?$/u.test(asked)) {
    throw invalid("A channel's name is one word of letters, digits, dots and dashes.");
  }
  const same = existing.find((channel) => channel.platform === platform && channel.account === account);
  if (same && asked && asked !== same.name) {
    throw new BatonError("conflict", `${account} is already the channel ${same.name}. Use that name, or remove it.`);
  }
  let name = asked || same?.name || platform;
  for (let n = 2; !asked && !same && existing.some((channel) => channel.name === name); n++) name = `${platform}-${n}`;
  return name;
}

function checkLogin({ platform, account, token, apiUrl }: BotLogin): void {
  if (!platforms.includes(platform)) throw invalid(`A channel's platform is one of: ${platforms.join(", ")}.`);
  if (!checkName("A bot's account", account) || !checkName("A bot's token", token, 4096)) {
    throw invalid("A channel needs the bot's account and token. `baton channel add` finds them.");
  }
  if (!/^https?:\/\//.test(checkName("A URL", apiUrl)) || !URL.canParse(apiUrl)) {
    throw invalid("A platform's API URL begins with https:// or http://.");
  }
}

function shownTo(reader: Actor, channel: Channel): Channel {
  if (reader.userRole === "operator") return channel;
  return { ...channel, session: undefined, chats: channel.chats.filter(({ user }) => user === reader.userId) };
}

export function channelsApi({ store, bus, config, registry, clock }: ChannelsParts): Handlers<"channels"> {
  const { sql } = store;
  const { leaseMs } = config.cluster;
  const watchers = new Set<() => void>();
  const wakeWatchers = (): void => {
    for (const wake of watchers) wake();
  };
  bus.subscribe(subjects.channelsChanged, wakeWatchers);

  function announce(): void {
    wakeWatchers();
    bus.publish(subjects.channelsChanged);
  }

  async function find(name: string): Promise<Channel> {
    const channels = await listChannels(sql);
    const channel = channels.find((candidate) => candidate.name === name);
    if (channel) return channel;
    const names = channels.map((other) => other.name).join(", ");
    const advice = names ? `The channels are: ${names}.` : "`baton channel add` makes one.";
    throw new BatonError("not_found", `There is no channel ${name.slice(0, 70)}. ${advice}`);
  }

  async function list(reader: Actor): Promise<ChannelList> {
    return { channels: (await listChannels(sql)).map((channel) => shownTo(reader, channel)) };
  }

  async function add(
    { name: asked, login = BotLogin.create(), ...request }: AddChannelRequest,
    { caller }: Call,
  ): Promise<Channel> {
    const session = { ...CreateRequest.create(request.session), key: "", platform: login.platform };
    // Refuses now what would otherwise fail at the first message.
    createSession("", session, { actor: caller, config, nodes: await readNodes(sql), nowMs: 0 });
    session.resumeSessionId &&= await registry.authorise(caller, "write", session.resumeSessionId);
    const name = chooseName(await listChannels(sql), asked, login);
    if (request.dryRun) return Channel.create({ name, session });
    checkLogin(login);
    if (!(await saveChannel(store, name, login, session, caller.userId))) {
      throw new BatonError("conflict", `The channel ${name} belongs to another bot. Choose another --name.`);
    }
    await writeAudit(sql, { userId: caller.userId, action: "channel.add", target: name, detail: login.account });
    announce();
    return find(name);
  }

  return {
    add,
    list: (_, { caller }) => list(caller),

    async *watch(_, { caller, signal }): AsyncGenerator<ChannelList> {
      for (;;) {
        signal.throwIfAborted();
        const woken = new AbortController();
        const wake = (): void => woken.abort();
        watchers.add(wake);
        signal.addEventListener("abort", wake);
        try {
          yield await list(caller);
          await sleep(clock, backstopMs, woken.signal).catch(() => {});
        } finally {
          watchers.delete(wake);
          signal.removeEventListener("abort", wake);
        }
      }
    },

    pair: async ({ name }, { caller }): Promise<PairingCode> => {
      const channel = shownTo(caller, await find(name));
      const half = (): string => Array.from({ length: 4 }, () => codeLetters[randomInt(codeLetters.length)]).join("");
      const code = `${half()}-${half()}`;
      return { code, channel, expiresAtMs: await saveCode(sql, name, code, caller) };
    },

    remove: async ({ name, chatId }, { caller }): Promise<Empty> => {
      if (!chatId) requireRole(caller, "operator");
      const { chats } = await find(name);
      if (chatId && !chats.some(({ id, user }) => id === chatId && may(caller, "manage", { owner: user }))) {
        throw new BatonError("not_found", `${name} has no such chat. \`baton channel list\` shows their ids.`);
      }
      await (chatId ? deleteChat(store, name, chatId) : deleteChannel(sql, name));
      await writeAudit(sql, {
        userId: caller.userId,
        action: chatId ? "channel.unpair" : "channel.remove",
        target: name,
        detail: chatId && `chat ${chatId}`,
      });
      announce();
      return {};
    },

    claim: async (claim, { caller }): Promise<ChannelLeases> => {
      if (!checkName("A runner's id", claim.runner)) throw invalid("A claim names its runner.");
      if (!claim.leaving) return { leases: await claimChannels(sql, claim, caller.tokenId, leaseMs), leaseMs };
      await releaseChannels(sql, claim.runner);
      announce();
      return { leases: [], leaseMs };
    },
    load: (lease) => underLease(store, lease, (tx, channel) => loadChannel(tx, channel, store.keys)),
    commit: async (commit) => ({
      unhandledIds: await underLease(store, commit.lease, (tx, channel) => commitChannel(tx, channel, commit)),
    }),
    redeem: async (request): Promise<Redemption> => {
      const login = await underLease(store, request.lease, (tx, channel) => pairChat(tx, channel, request));
      return { paired: login !== undefined, login };
    },
  };
}
