/** Many `bytea`s as one parameter, and where `substr` finds each. Postgres would parse an array a byte at a time. */
export function joinBytes(parts: readonly Uint8Array[]): {
  joined: Buffer;
  spans: { start: number; length: number }[];
} {
  let end = 0;
  const spans = parts.map(({ length }) => {
    end += length;
    return { start: end - length + 1, length };
  });
  return { joined: Buffer.concat(parts), spans };
}
