import { Incoming, type Incoming_File } from "@baton/protocol";
import type { Message, Update } from "@grammyjs/types";
import mime from "mime";
import { allBlocks, richMarkdown } from "./rich.ts";

type Media = Pick<Message, "photo" | "document" | "video" | "audio" | "voice">;

function fileOf(media: Media, id: string): Incoming_File[] {
  // The sizes of a photo are listed smallest first.
  const photo = media.photo?.at(-1);
  if (photo) return [{ name: `photo-${id}.jpg`, mediaType: "image/jpeg", source: photo.file_id }];
  const file = media.document ?? media.video ?? media.audio ?? media.voice;
  if (!file) return [];
  const mediaType = file.mime_type ?? "application/octet-stream";
  const name = ("file_name" in file && file.file_name) || `file-${id}.${mime.getExtension(mediaType) ?? "bin"}`;
  return [{ name, mediaType, source: file.file_id }];
}

function filesOf(message: Omit<Message, "reply_to_message">): Incoming_File[] {
  const { message_id: id, rich_message } = message;
  const inBlocks = allBlocks(rich_message?.blocks ?? []).flatMap((block, index) =>
    fileOf(block.type === "voice_note" ? { voice: block.voice_note } : (block as Media), `${id}-${index}`),
  );
  return [...fileOf(message, String(id)), ...inBlocks];
}

/** The address of a link is in its entity, and not in the text. */
function textOf({
  text,
  caption,
  entities,
  caption_entities,
  rich_message,
}: Omit<Message, "reply_to_message">): string {
  if (rich_message) return richMarkdown(rich_message.blocks);
  let whole = text ?? caption ?? "";
  for (const entity of (entities ?? caption_entities ?? []).toReversed()) {
    const end = entity.offset + entity.length;
    if (entity.type === "text_link") whole = `${whole.slice(0, end)} (${entity.url})${whole.slice(end)}`;
  }
  return whole.replace(/^(\/\w+)@\w+bot\b/i, "$1");
}

/** Only private chats count. There the chat's id is the sender's, so one id stands for both. */
export function incomingOf({ update_id, message, callback_query: press, ...update }: Update): Incoming | undefined {
  if (message?.from && message.chat.id === message.from.id) {
    const { id, username, first_name } = message.from;
    const original = message.reply_to_message;
    return Incoming.create({
      // Update ids can start anew, and a chat's message ids can't.
      id: `${id}:${message.message_id}`,
      chatId: String(id),
      chatName: username ? `@${username}` : first_name,
      text: textOf(message),
      files: filesOf(message),
      quote: message.quote?.text ?? (original && textOf(original)),
      // What the bot sent is in the workspace already.
      quotedFiles: original && !original.from?.is_bot ? filesOf(original) : [],
    });
  }
  if (press?.data && press.message?.chat.id === press.from.id) {
    return Incoming.create({ id: press.id, chatId: String(press.from.id), button: press.data });
  }
  const stopped = update.stopped_message_generation;
  return stopped && Incoming.create({ id: `stop:${update_id}`, chatId: String(stopped.chat.id), text: "/stop" });
}

/** Telegram sends each item of an album as a message of its own. They become one, under the first one's id. */
export function incomingsOf(updates: readonly Update[]): Incoming[] {
  const albums = new Map<string, Incoming>();
  return updates.flatMap((update) => {
    const incoming = incomingOf(update);
    const group = update.message?.media_group_id;
    if (!incoming || !group) return incoming ?? [];
    const key = `${incoming.chatId} ${group}`;
    const first = albums.get(key);
    if (!first) {
      albums.set(key, incoming);
      return incoming;
    }
    first.text = [first.text, incoming.text].filter(Boolean).join("\n");
    first.files.push(...incoming.files);
    return [];
  });
}
