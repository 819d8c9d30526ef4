import { createDecipheriv } from "node:crypto";
import { Incoming, type Incoming_File } from "@baton/protocol";
import mime from "mime";
import { PlatformError } from "../platform.ts";

interface MediaItem {
  media?: { full_url?: string; encrypt_query_param?: string; aes_key?: string };
  /** In hex, on images. */
  aeskey?: string;
  file_name?: string;
}

interface Item {
  msg_id?: string | number;
  text_item?: { text?: string };
  voice_item?: { text?: string };
  image_item?: MediaItem;
  file_item?: MediaItem;
  video_item?: MediaItem;
  /** The message that this one quotes. Newer apps may give only its summary, `title`. */
  ref_msg?: { message_item?: Item; title?: string };
}

export interface WeChatMessage {
  message_id?: string | number;
  from_user_id?: string;
  message_type?: number;
  group_id?: string;
  context_token?: string;
  item_list?: Item[];
}

/** The `source` of a file, as JSON. `key` is in hex, and empty where the file is not encrypted. */
export interface Source {
  url: string;
  key: string;
}

export const fromBot = 2;
const mediaUrl = "https://novac2c.cdn.weixin.qq.com/c2c";

function sourceOf({ media = {}, aeskey }: MediaItem): Source {
  // The base64 holds either the key or the key's hex digits.
  const decoded = Buffer.from(media.aes_key ?? "", "base64");
  const query = new URLSearchParams({ encrypted_query_param: media.encrypt_query_param ?? "" });
  return {
    url: media.full_url || `${mediaUrl}/download?${query}`,
    key: aeskey || decoded.toString(decoded.length === 32 ? "ascii" : "hex"),
  };
}

function fileOf({ image_item: image, file_item: file, video_item: video }: Item, id: string): Incoming_File[] {
  const stored = image ?? file ?? video;
  if (!stored) return [];
  const name = stored.file_name || (image ? `image-${id}.jpg` : video ? `video-${id}.mp4` : `file-${id}`);
  const mediaType = mime.getType(name) ?? "application/octet-stream";
  return [{ name, mediaType, source: JSON.stringify(sourceOf(stored)) }];
}

export function incomingOf(message: WeChatMessage): Incoming | undefined {
  const { from_user_id: chatId, item_list: items = [] } = message;
  const id = message.message_id || items.find((item) => item.msg_id)?.msg_id;
  if (!id || !chatId || message.group_id || message.message_type === fromBot) return undefined;
  const quoted = items.find((item) => item.ref_msg)?.ref_msg;
  return Incoming.create({
    id: String(id),
    chatId,
    replyToken: message.context_token,
    text: items.flatMap((item) => (item.text_item ?? item.voice_item)?.text ?? []).join("\n"),
    files: items.flatMap((item, index) => fileOf(item, `${id}-${index}`)),
    quote: quoted?.message_item?.text_item?.text ?? quoted?.title,
    quotedFiles: fileOf(quoted?.message_item ?? {}, `${id}-quoted`),
  });
}

export function decrypt(bytes: Buffer, key: string): Buffer {
  if (!key) return bytes;
  try {
    const cipher = createDecipheriv("aes-128-ecb", Buffer.from(key, "hex"), null);
    return Buffer.concat([cipher.update(bytes), cipher.final()]);
  } catch {
    throw new PlatformError("rejected", "WeChat's key doesn't decrypt it.");
  }
}
