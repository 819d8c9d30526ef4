import { BinaryWriter } from "@bufbuild/protobuf/wire";

const maxKeptBytes = 256 * 1024;

let spare: BinaryWriter | undefined;

/** Encodes with a writer that is used again: a new one spends more on growing its buffer than on writing. */
export function encode<Message>(
  codec: { encode(message: Message, writer?: BinaryWriter): BinaryWriter },
  message: Message,
): Uint8Array {
  const writer = spare ?? new BinaryWriter();
  // If encoding throws, the writer is left half way and must not be used again.
  spare = undefined;
  const bytes = codec.encode(message, writer).finish();
  if (bytes.length <= maxKeptBytes) spare = writer;
  return bytes;
}
