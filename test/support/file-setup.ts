import { afterAll, afterEach } from "vitest";
import { disposeAll, recentOutput } from "./processes.ts";

afterEach(({ task }) => {
  if (task.result?.state === "fail") console.error(recentOutput());
});

afterAll(disposeAll);
