#!/usr/bin/env node
import { existsSync } from "node:fs";
import module from "node:module";

const main = new URL("../dist/main.js", import.meta.url);
if (!existsSync(main)) {
  console.error("baton: this checkout is not built yet. Run `npm ci && npm run build` in it.");
  process.exit(1);
}

// Node 22 and later keep compiled code between runs.
module.enableCompileCache?.();
await import(main.href);
