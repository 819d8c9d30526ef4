import { limits } from "@baton/protocol";

export interface FittedImage {
  bytes: Uint8Array;
  mediaType: string;
  /** Set if the image was scaled or converted: its former size, such as `6000×4000`. */
  original?: string;
}

const providerFormats = new Set(["png", "jpeg", "gif", "webp"]);

/** The formats that providers take, and those that can be converted to one. */
export function isViewableImage(mediaType: string): boolean {
  return /^image\/(png|jpeg|gif|webp|tiff|avif)$/.test(mediaType);
}

/** The image itself if every provider takes it, and otherwise a smaller copy. Rejects if it can't be decoded. */
export async function fitImage(bytes: Uint8Array): Promise<FittedImage> {
  const { default: sharp } = await import("sharp");
  const { maxBytes, sidePixels, scaledBytes } = limits.fittedImage;
  const { format, width, height } = await sharp(bytes).metadata();
  if (providerFormats.has(format) && bytes.length <= maxBytes && Math.max(width, height) <= sidePixels) {
    return { bytes, mediaType: `image/${format}` };
  }
  for (let side: number = sidePixels; ; side = Math.floor(side * 0.7)) {
    const copy = await sharp(bytes, { failOn: "error", autoOrient: true })
      .timeout({ seconds: limits.toolTimeoutMs / 1000 })
      .resize(side, side, { fit: "inside", withoutEnlargement: true })
      .flatten({ background: "white" })
      .jpeg({ quality: 85 })
      .toBuffer();
    if (copy.length <= scaledBytes) return { bytes: copy, mediaType: "image/jpeg", original: `${width}×${height}` };
  }
}
