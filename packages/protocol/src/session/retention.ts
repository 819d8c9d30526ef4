/** How often to look for things older than `keepMs`. At least every ten minutes, since on a laptop a process may not run for long. */
export function retentionTickMs(keepMs: number): number {
  return Math.min(Math.max(keepMs / 4, 500), 600_000);
}
