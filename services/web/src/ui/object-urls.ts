/** Not SVG: opened from a blob of this origin, it could hold script. */
export const isPicture = (mediaType: string): boolean => /^image\/(png|jpeg|gif|webp|avif)$/.test(mediaType);

/** A URL that lasts until `signal` aborts. */
export function urlOf(blob: Blob, signal: AbortSignal): string {
  signal.throwIfAborted();
  const url = URL.createObjectURL(blob);
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return url;
}

/** Downloads the content, under a type that no browser shows as a page. */
export function save(content: Blob, name: string): void {
  const href = urlOf(new Blob([content], { type: "application/octet-stream" }), AbortSignal.timeout(60_000));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}
