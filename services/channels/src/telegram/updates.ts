import { Incoming, type Incoming_File } from "@baton/protocol";
import type { Message, Update } from "@grammyjs/types";
import mime from "mime";

function filesOf(message: Message): Incoming_File[] {
  // The sizes of a photo are listed smallest first.
  const photo = message.photo?.at(-1);
  if (photo) return [{ name: `photo-${message.message_id}.jpg`, mediaType: "image/jpeg", source: photo.file_id }];
  const file = message.document ?? message.video ?? message.audio ?? message.voice;
  if (!file) return [];
  const mediaType = file.mime_type ?? "application/octet-stream";
  const name =
    ("file_name" in file && file.file_name) || `file-${message.message_id}.${mime.getExtension(mediaType) ?? "bin"}`;
  return [{ name, mediaType, source: file.file_id }];
}

/** The address of a link is in its entity, and not in the text. */
function textOf({ text, caption, entities, caption_entities }: Message): string {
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
    return Incoming.create({
      // Update ids can start anew, and a chat's message ids can't.
      id: `${id}:${message.message_id}`,
      chatId: String(id),
      chatName: username ? `@${username}` : first_name,
      text: textOf(message),
      files: filesOf(message),
    });
  }
  if (press?.data && press.message?.chat.id === press.from.id) {
    return Incoming.create({ id: press.id, chatId: String(press.from.id), button: press.data });
  }
  const stopped = update.stopped_message_generation;
  return stopped && Incoming.create({ id: `stop:${update_id}`, chatId: String(stopped.chat.id), text: "/stop" });
}
