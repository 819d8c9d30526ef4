import type { Channel } from "@baton/protocol";
import type { Cluster } from "../cluster.ts";
import { eventually } from "../eventually.ts";
import type { Script } from "../model/model.ts";
import type { Telegram } from "./telegram.ts";

/** Answers "say TEXT" with TEXT, "call NAME JSON" with that call and its result, "ramble" endlessly, and echoes the rest. */
export const obedient: Script = ({ prompt, round, results }) => {
  if (prompt === "ramble") return { text: "Once upon a time", hold: new Promise(() => {}) };
  const [, text] = /^say (.*)$/s.exec(prompt) ?? [];
  const [, name, input = ""] = /^call (\w+) (.*)$/s.exec(prompt) ?? [];
  if (!name) return text ? { text: [text] } : `Echo: ${prompt}`;
  return round === 0 ? { text: "Calling.", calls: [{ name, input: JSON.parse(input) }] } : `Result: ${results[0]}`;
};

export const callOf = (name: string, input: object) => `call ${name} ${JSON.stringify(input)}`;

export function channelWhere(cluster: Cluster, name: string, check: (channel: Channel) => unknown = () => true) {
  return eventually(async () => {
    const { channels } = await cluster.client.api.channels.list();
    return channels.find((channel) => channel.name === name && check(channel));
  });
}

export async function sessionOfChat(cluster: Cluster, name: string, person: string | number) {
  const idIn = ({ chats }: Channel) => chats.find(({ id }) => id === String(person))?.sessionId;
  return cluster.client.api.sessions.get({ sessionId: idIn(await channelWhere(cluster, name, idIn)) });
}

export function addTelegram(cluster: Cluster, { token, url }: Telegram, ...flags: string[]) {
  return cluster.baton(["channel", "add", "telegram", "--token", token, "--api-url", url, ...flags]);
}

let lastPerson = 100;

/** Pairs somebody new, and returns their id. */
export async function pairOnTelegram(cluster: Cluster, telegram: Telegram) {
  const person = ++lastPerson;
  telegram.say(person, (await cluster.client.api.channels.pair({ name: "telegram" })).code);
  await telegram.received(person, "Paired");
  return person;
}
