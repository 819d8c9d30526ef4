import { version } from "@baton/protocol";
import { Command } from "commander";
import { registerAgents } from "./commands/agents.ts";
import { registerAutomation } from "./commands/automation.ts";
import { registerChannels } from "./commands/channels.ts";
import { registerChat } from "./commands/chat.ts";
import { registerCluster } from "./commands/cluster.ts";
import { registerEditors } from "./commands/editors.ts";
import { registerHelp } from "./commands/help.ts";
import { registerHistory } from "./commands/history.ts";
import { registerOperate } from "./commands/operate.ts";
import { registerSecrets } from "./commands/secrets.ts";
import { registerSessions } from "./commands/sessions.ts";
import { registerSetup } from "./commands/setup.ts";
import { registerShell } from "./commands/shell.ts";
import { registerStack } from "./commands/stack.ts";
import { registerTurns } from "./commands/turns.ts";
import { registerWork } from "./commands/work.ts";
import { exitAfterOutput, reportFailure } from "./failure.ts";

const program = new Command("baton")
  .description("Runs AI agent sessions across your machines, and carries them on when one dies.")
  .version(version)
  .enablePositionalOptions()
  .showHelpAfterError("Add --help for usage.")
  .exitOverride();

// Every run loads these files, so they only declare flags. An action imports its code when it is chosen.
registerStack(program);
registerTurns(program);
registerSessions(program);
registerWork(program);
registerHistory(program);
registerAutomation(program);
registerShell(program);
registerAgents(program);
registerEditors(program);
registerCluster(program);
registerSecrets(program);
registerChannels(program);
registerOperate(program);
registerSetup(program);
registerChat(program);
registerHelp(program);

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  process.exit(error.code === "EPIPE" ? 0 : reportFailure(error));
});
process.on("uncaughtException", (error) => process.exit(reportFailure(error)));

program.parseAsync().catch((error: unknown) => {
  process.exitCode = reportFailure(error);
  // Whatever failed may have left handles open.
  exitAfterOutput();
});
