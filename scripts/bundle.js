// Bundles the command, its child processes, its threads and the SDK into dist/.
import { cpSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { build } from "esbuild";

const programs = { main: "services/cli/src/main.ts", sdk: "packages/client/src/index.ts" };
// Each of these is bundled alone. A chunk shared with the command would bring all that the command uses of it.
const helpers = {
  guardian: "services/executor/src/node/guardian/main.ts",
  "codex-proxy": "services/executor/src/agents/acp/known/codex-proxy.ts",
  postgres: "services/cli/src/stack/postgres/main.ts",
  "pdf-worker": "packages/tools/src/media/pdf-worker.js",
  "terminal-host": "packages/tools/src/shells/terminal-host.js",
  "demo-agent": "services/cli/src/demo/agent/main.ts",
};
// As CommonJS, a thread starts without Node's loader of ES modules.
const threads = { "file-thread": "packages/packs/src/threads/main.ts" };

mkdirSync("dist", { recursive: true });
for (const name of readdirSync("dist")) {
  if (/\.c?js$/.test(name) || name === "migrations") rmSync(`dist/${name}`, { recursive: true });
}

// Chunks lie beside the entry points, so `import.meta.dirname` is dist/ in all bundled code.
const options = {
  outdir: "dist",
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  // These find binaries or scripts beside their own code. The root package.json depends on them.
  external: [
    "@electric-sql/pglite",
    "fs-native-extensions",
    "@lydell/node-pty",
    "@vscode/ripgrep",
    "sharp",
    "bufferutil",
    "koffi",
    "lz4-napi",
    "piscina",
    // Only grpc-js's admin services load this, and Baton has none. Every command would spend time parsing it.
    "@grpc/proto-loader",
  ],
  alias: { tweetnacl: "./packages/link/src/ed25519.ts" },
  define: { "process.env.NODE_ENV": '"production"' },
  minifySyntax: true,
  minifyWhitespace: true,
  lineLimit: 200,
  // Bundled CommonJS libraries call `require` for Node's own modules.
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
  logLevel: "warning",
};
await Promise.all([
  build({ ...options, entryPoints: programs, splitting: true }),
  build({ ...options, entryPoints: helpers }),
  build({ ...options, entryPoints: threads, format: "cjs", outExtension: { ".js": ".cjs" }, banner: {} }),
]).catch(() => process.exit(1));

cpSync("services/coordinator/migrations", "dist/migrations", { recursive: true });
