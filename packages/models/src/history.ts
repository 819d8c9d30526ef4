import type { Message, ModelRequest } from "@baton/protocol";
import { countDroppedImages, type InlineImage, imagesOf, loadInlineImage, placeholder } from "./images.ts";
import { decodeOpaque, type Opaque } from "./opaque.ts";
import { type HistoryRepair, isHistoryRepair, type Repairs } from "./repairs.ts";
import type { Target } from "./target.ts";

/** A message as it is sent to one model. */
export interface MessageView {
  /** Blank only in an assistant message with calls. Holds the placeholders of images. */
  text: string;
  inlineImages: InlineImage[];
  opaque: unknown;
  target: Target;
  repairs: Repairs;
}

interface Entry<Encoded> {
  variant: string;
  opaque: Opaque;
  /** The cached encoding, and the inputs that would invalidate it. */
  encoding?: { value: Encoded; imagesDropped: number; imagesRefused: boolean; keepsOpaque: boolean };
}

const continueMessage: Message = { role: "user", text: "<context>Continue.</context>", images: [] };

/** Encodes each message once for a wire format, so a round pays only for what is new. */
export class HistoryEncoder<Encoded> {
  readonly #entries = new WeakMap<Message, Entry<Encoded>>();
  readonly #encode: (message: Message, view: MessageView) => Encoded;

  constructor(encode: (message: Message, view: MessageView) => Encoded) {
    this.#encode = encode;
  }

  async encode(request: ModelRequest, target: Target, repairs: Repairs): Promise<Encoded[]> {
    const variant = target.key + repairs.filter((repair) => !isHistoryRepair(repair)).join();
    const messages = sendable(request.messages);
    const entries = messages.map((message) => this.#entry(message, variant, target));
    const repairedUpTo = (repair: HistoryRepair): number =>
      repairs.includes(repair)
        ? entries.length
        : entries.findLastIndex(({ opaque }) => opaque.repairs?.includes(repair));
    const firstWithImages = repairedUpTo("drop_images");
    const firstWithOpaque = repairedUpTo("drop_thinking");
    let imagesToDrop = countDroppedImages(messages);

    const encoded: Encoded[] = [];
    for (let index = 0; index < messages.length; index++) {
      const message = messages[index] as Message;
      const entry = entries[index] as Entry<Encoded>;
      const images = imagesOf(message);
      const imagesDropped = Math.min(images.length, imagesToDrop);
      imagesToDrop -= imagesDropped;
      const imagesRefused = images.length > 0 && index < firstWithImages;
      const keepsOpaque = index >= firstWithOpaque;
      let { encoding } = entry;
      if (
        encoding?.imagesDropped !== imagesDropped ||
        encoding.imagesRefused !== imagesRefused ||
        encoding.keepsOpaque !== keepsOpaque
      ) {
        const opaque = keepsOpaque ? entry.opaque.data : undefined;
        const view: MessageView = { text: textOf(message), inlineImages: [], opaque, target, repairs };
        for (const [position, image] of images.entries()) {
          const shown =
            imagesRefused || position < imagesDropped
              ? placeholder(image, imagesRefused ? "the model refused it" : "newer images took its place")
              : await loadInlineImage(image, request, target.traits.type);
          if (typeof shown === "string") view.text += `\n${shown}`;
          else view.inlineImages.push(shown);
        }
        encoding = { value: this.#encode(message, view), imagesDropped, imagesRefused, keepsOpaque };
        entry.encoding = encoding;
      }
      encoded.push(encoding.value);
    }
    return encoded;
  }

  #entry(message: Message, variant: string, target: Target): Entry<Encoded> {
    let entry = this.#entries.get(message);
    if (entry?.variant !== variant) {
      entry = { variant, opaque: decodeOpaque(target, message.role === "assistant" ? message.opaque : "") };
      this.#entries.set(message, entry);
    }
    return entry;
  }
}

export function isBlank(text: string): boolean {
  return !/\S/.test(text);
}

/** Providers refuse an empty reply, and a conversation that the assistant begins or ends. */
function sendable(all: readonly Message[]): Message[] {
  const messages = all.filter((it) => it.role !== "assistant" || it.calls.length > 0 || !isBlank(it.text));
  if (messages[0]?.role !== "user") messages.unshift(continueMessage);
  if (messages.at(-1)?.role === "assistant") messages.push(continueMessage);
  return messages;
}

function textOf(message: Message): string {
  if (message.role === "tool") return isBlank(message.output) ? "(no output)" : message.output;
  return message.role === "user" && isBlank(message.text) ? "(no text)" : message.text;
}

/** A model may call a name that no provider accepts back, such as `bash<|channel|>`. */
export function legalName(name: string): string {
  return name.slice(0, 64).replace(/[^\w-]/g, "_") || "unnamed";
}
