import type { Command } from "commander";
import { url } from "../flags.ts";
import { addSessionFlags } from "../session-flags.ts";

const channels = (): Promise<typeof import("../client/cluster/channels.ts")> => import("../client/cluster/channels.ts");

function withChannelFlags(command: Command): Command {
  command
    .option("--name <name>", "the channel's name (default: the platform's)")
    .option("--api-url <url>", "reach the platform here instead", url("http", "https"));
  return addSessionFlags(command, { offersSend: false });
}

/** The commands that connect chat apps. */
export function registerChannels(program: Command): void {
  const channel = program.command("channel").description("talk to sessions from Telegram and WeChat");
  const add = channel.command("add").description("connect a bot; the flags of `run` apply to its chats' sessions");
  const telegram = add
    .command("telegram")
    .description("connect a bot made with @BotFather")
    .option("--token <token>", "the bot's token (default: TELEGRAM_BOT_TOKEN, or else read from stdin)");
  withChannelFlags(telegram).action(async (flags) => (await channels()).addTelegram(flags));
  const wechat = add.command("wechat").description("make a bot, by scanning a QR code with WeChat");
  withChannelFlags(wechat).action(async (flags) => (await channels()).addWeChat(flags));
  channel
    .command("pair <name>")
    .description("print a one-time code that admits whoever sends it to the bot")
    .option("--quiet", "print the code alone")
    .action(async (name, flags) => (await channels()).pair(name, flags));
  channel
    .command("list")
    .description("every channel, with its health and its chats")
    .option("--json", "print JSON")
    .action(async (flags) => (await channels()).listChannels(flags));
  channel
    .command("remove <name>")
    .description("disconnect a bot, and forget its token and chats")
    .option("--chat <id>", "unpair only this chat")
    .action(async (name, flags) => (await channels()).removeChannel(name, flags));
}
