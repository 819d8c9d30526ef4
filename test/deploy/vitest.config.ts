import { defineConfig } from "vitest/config";

// These need root, nginx, iproute2, helm, docker-compose, systemd-analyze and SeaweedFS, so `npm test` leaves them out.
export default defineConfig({
  test: {
    include: ["test/deploy/*.check.ts"],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/file-setup.ts",
    testTimeout: 180_000,
    hookTimeout: 60_000,
  },
});
