import type { Command } from "commander";

/** The commands that run Baton's own services. */
export function registerStack(_program: Command): void {}
