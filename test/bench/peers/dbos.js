import { DBOS } from "@dbos-inc/dbos-sdk";
import { serve } from "./serve.js";
import { runLoop } from "./steps.js";

const turn = DBOS.registerWorkflow((prompt) => runLoop(prompt, (name, step) => DBOS.runStep(step, { name })), {
  name: "turn",
});
DBOS.setConfig({ name: "bench", systemDatabaseUrl: process.env.DATABASE_URL, runAdminServer: false, logLevel: "warn" });
await DBOS.launch();
serve(turn);
