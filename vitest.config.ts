import { defineConfig } from "vitest/config";

const needServers = ["test/!(support|simulation)/**/*.test.ts"];
const timeouts = { testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    // Tests mostly wait for other processes, so one core of two need not be left idle.
    maxWorkers: "100%",
    projects: [
      {
        test: {
          ...timeouts,
          name: "unit",
          include: [
            "{packages,services}/*/src/**/*.test.{ts,tsx}",
            "test/{support,simulation}/**/*.test.ts",
            "test/*.test.ts",
          ],
          exclude: needServers,
        },
      },
      {
        test: {
          ...timeouts,
          name: "cluster",
          include: needServers,
          globalSetup: "test/support/global-setup.ts",
          setupFiles: "test/support/file-setup.ts",
        },
      },
    ],
  },
});
