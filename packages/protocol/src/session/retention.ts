/** How often to look for things older than `keepMs`. Few processes live an hour on a laptop, so at least every ten minutes. */
export function retentionTickMs(keepMs: number): number {
  return Math.min(Math.max(keepMs / 4, 500), 600_000);
}
