import { networkInterfaces } from "node:os";
import { defineConfig } from "vitest/config";

// Left to themselves, the agents call their makers' servers.
if (Object.keys(networkInterfaces()).some((name) => name !== "lo")) {
  throw new Error("Run these with `npm run test:agents`, which takes the network away.");
}

export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === "bench" ? "test/agents/*.bench.ts" : "test/agents/*.check.ts"],
    setupFiles: "test/support/file-setup.ts",
    reporters: "verbose",
    fileParallelism: false,
    testTimeout: 300_000,
    hookTimeout: 120_000,
  },
}));
