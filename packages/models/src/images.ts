import { type Attachment, limits, type Message, type ModelRequest, type ProviderTraits } from "@baton/protocol";
import { imageMeta } from "image-meta";

const mediaTypes = { png: "image/png", jpg: "image/jpeg", gif: "image/gif", webp: "image/webp" } as const;

export interface InlineImage {
  mediaType: (typeof mediaTypes)[keyof typeof mediaTypes];
  base64: string;
}

export function dataUrl({ mediaType, base64 }: InlineImage): string {
  return `data:${mediaType};base64,${base64}`;
}

export function imagesOf(message: Message): readonly Attachment[] {
  return message.role === "assistant" ? [] : message.images;
}

/**
 * How many of the oldest images don't fit in one request. When a limit is passed, earlier messages give up images
 * until half of it is free, so that the prefix changes once and not with every new image.
 */
export function countDroppedImages(messages: readonly Message[]): number {
  const { count, bytes } = limits.requestImages;
  const sizes: number[] = [];
  let out = 0;
  let total = 0;
  const exceeds = (share: number): boolean => sizes.length - out > count * share || total > bytes * share;
  for (const message of messages) {
    const earlier = sizes.length;
    for (const { size } of imagesOf(message)) {
      const sent = size > limits.fittedImage.maxBytes ? limits.fittedImage.scaledBytes : size;
      sizes.push(sent);
      total += sent;
    }
    if (!exceeds(1)) continue;
    while (exceeds(out < earlier ? 0.5 : 1)) total -= sizes[out++] ?? 0;
  }
  return out;
}

export function placeholder({ name }: Attachment, reason: string): string {
  return `[The image ${JSON.stringify(name)} is not shown: ${reason}.]`;
}

/** The picture, or the text that stands in for one that the provider would refuse. */
export async function loadInlineImage(
  image: Attachment,
  request: ModelRequest,
  type: ProviderTraits["type"],
): Promise<InlineImage | string> {
  const maxBytes = limits.imageBytes[type];
  const bytes = await request.loadImage(image);
  if (bytes.length > maxBytes) return placeholder(image, `it is over ${maxBytes} bytes. A smaller copy can be shown`);
  const { mediaType, side } = measure(bytes);
  if (!mediaType) return placeholder(image, "it is not a PNG, JPEG, GIF or WebP file");
  const { sidePixels } = limits.requestImages;
  if (side > sidePixels) return placeholder(image, `a side is over ${sidePixels} pixels. A smaller copy can be shown`);
  return { mediaType, base64: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64") };
}

/** The content decides the type: Anthropic refuses a JPEG that is labelled as a PNG. */
function measure(bytes: Uint8Array): { mediaType?: InlineImage["mediaType"]; side: number } {
  try {
    const { type, width = 0, height = 0 } = imageMeta(bytes);
    return { mediaType: mediaTypes[type as keyof typeof mediaTypes], side: Math.max(width, height) };
  } catch {
    return { side: 0 };
  }
}
