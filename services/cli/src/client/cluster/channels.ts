import { connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, type BotLogin, type Channel, counted, type Health } from "@baton/protocol";
import type { SessionFlags } from "../../session-flags.ts";
import { type JsonFlag, note, print, printJson, printTable, shortId } from "../output/output.ts";
import { ago, lifetime } from "../output/time.ts";
import { sessionRequest } from "../session/start-session.ts";
import { askLine, atTerminal } from "../turn/ask.ts";
import { readStdin } from "../turn/input.ts";

interface AddFlags extends SessionFlags {
  name?: string;
  apiUrl?: string;
}

function obtain(what: string): Promise<string | undefined> {
  return atTerminal ? askLine(`The ${what}: `) : readStdin(what);
}

function describePlace({ session }: Channel): string {
  if (session?.resumeSessionId) return `Its chats follow session ${session.resumeSessionId}.`;
  const { kind = "scratch", dir, node } = session?.workspace ?? {};
  return `Its sessions work in ${kind === "scratch" ? "scratch directories" : `${dir} on ${node}`}.`;
}

async function add(
  flags: AddFlags,
  logIn: (service: typeof import("@baton/channels")) => Promise<BotLogin>,
): Promise<void> {
  if (flags.send !== undefined) {
    throw new BatonError(
      "invalid",
      "--send copies files for one session, and a channel has many. Use --cwd DIR --portable.",
    );
  }
  const { channels } = connect().api;
  const request = { name: flags.name, session: sessionRequest(flags, batonHome()) };
  await channels.add({ ...request, dryRun: true });
  const channel = await channels.add({ ...request, login: await logIn(await import("@baton/channels")) });
  print(`The channel ${channel.name} is ${channel.account}. ${describePlace(channel)}`);
  if (channel.chats.length === 0) note(`It answers nobody yet. To admit yourself: baton channel pair ${channel.name}`);
}

export function addTelegram(flags: AddFlags & { token?: string }): Promise<void> {
  return add(flags, async ({ logInToTelegram }) => {
    const token = flags.token ?? (process.env.TELEGRAM_BOT_TOKEN || (await obtain("token from @BotFather")));
    if (!token) throw new BatonError("invalid", "Give the bot's token with --token. @BotFather on Telegram makes one.");
    return logInToTelegram(token, flags.apiUrl);
  });
}

export async function addWeChat(flags: AddFlags): Promise<void> {
  const { renderUnicodeCompact } = await import("uqr");
  const showCode = (url: string): void =>
    note(`${renderUnicodeCompact(url, { border: 2 })}\nScan this with WeChat, or open ${url}`);
  const askDigits = async (): Promise<string> => {
    const digits = await obtain("number on your phone");
    if (!digits) throw new BatonError("invalid", "WeChat asks for digits. Run this at a terminal.");
    return digits;
  };
  return add(flags, ({ logInToWeChat }) => logInToWeChat({ showCode, askDigits }, flags.apiUrl));
}

export async function pair(name: string, { quiet }: { quiet?: boolean }): Promise<void> {
  const { code, expiresAtMs, channel } = await connect().api.channels.pair({ name });
  print(code);
  if (quiet || !channel) return;
  const { platform, account } = channel;
  const link = platform === "telegram" ? `, or open https://t.me/${account.slice(1)}?start=${code}` : ".";
  note(`\nSend this code to ${account}${link}`);
  note(`It works once, within ${lifetime(expiresAtMs)}. Whoever sends it acts as you, in all your sessions.`);
}

function describeError({ lastError, lastErrorAtMs }: Channel): string {
  return lastError && `Last error, ${ago(lastErrorAtMs)}: ${lastError}`;
}

export function healthOf(channel: Channel): Health {
  const { name, state, chats, unsent } = channel;
  const summary = `${name} is ${state}, ${counted(chats.length, "chat")}${unsent > 0 ? `, ${unsent} unsent` : ""}`;
  return { ok: state === "online", detail: `${summary}\n${describeError(channel)}`.trim() };
}

export async function listChannels({ json }: JsonFlag): Promise<void> {
  const { channels } = await connect().api.channels.list();
  if (json) return printJson(channels);
  if (channels.length === 0) return note("There are no channels. `baton channel add telegram` or `wechat` makes one.");
  printTable(
    ["NAME", "PLATFORM", "BOT", "STATE", "CHATS", "UNSENT"],
    channels.map((one) => [one.name, one.platform, one.account, one.state, one.chats.length, one.unsent]),
  );
  const chats = channels.flatMap((channel) =>
    channel.chats.map(({ id, name, user, sessionId, muted }) => [
      channel.name,
      id,
      name,
      user,
      shortId(sessionId),
      muted ? "off" : "on",
    ]),
  );
  if (chats.length > 0) {
    print("");
    printTable(["CHANNEL", "CHAT", "PERSON", "USER", "SESSION", "NOTICES"], chats);
  }
  for (const channel of channels) if (channel.lastError) print(`\n${channel.name}: ${describeError(channel)}`);
}

export async function removeChannel(name: string, { chat }: { chat?: string }): Promise<void> {
  // An unset shell variable would otherwise remove the whole channel.
  if (chat === "") throw new BatonError("invalid", "The chat's id is empty. `baton channel list` shows them.");
  await connect().api.channels.remove({ name, chatId: chat });
  print(chat ? `Unpaired ${chat} from ${name}.` : `Removed ${name}. Its sessions remain.`);
}
