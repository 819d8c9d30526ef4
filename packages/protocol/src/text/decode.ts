// Text as people save it: UTF-8, or UTF-16 with a byte order mark. No other encoding is guessed at, since a wrong guess
// gives wrong letters that nobody is told of. This is apart from the index, which every command loads.
import { getBOMEncoding, legacyHookDecode, TextDecoder } from "@exodus/bytes/encoding-lite.js";

export type Encoding = "utf-8" | "utf-16le" | "utf-16be";

/** Without the byte order mark. Bytes that can't be read become U+FFFD. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}

/** The same, with the line ends of Windows and of old Macs as LF. */
export function plainText(bytes: Uint8Array): string {
  return decodeText(bytes).replace(/\r\n?/g, "\n");
}

/** What `decodeText` takes a file that starts with `head` to be in. */
export function encodingOf(head: Uint8Array): Encoding {
  return getBOMEncoding(head) ?? "utf-8";
}

/** `decodeText` for a file that is too large to hold. */
export function decoderFor(head: Uint8Array): InstanceType<typeof TextDecoder> {
  return new TextDecoder(encodingOf(head));
}

/** Why decoded text is not what its writer saw, to follow the name of its source. */
export function flawOf(text: string): string | undefined {
  if (text.includes("\0")) return "has NUL bytes, as a binary file does, or UTF-16 without a byte order mark";
  return text.includes("\ufffd") ? "has characters that are not UTF-8, and they read as \ufffd" : undefined;
}
