/** Randomness, passed in so that a seed can repeat a run. Secrets and keys never come from here. */
export interface Random {
  /** From 0 up to, but not including, 1. */
  fraction(): number;
  /** That many random bytes, in hex. */
  hex(bytes: number): string;
}

export const systemRandom: Random = {
  fraction: () => Math.random(),
  hex: (bytes) =>
    Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, "0")).join(""),
};
