// A program that stands between Codex's ACP adapter and Codex. Its arguments are the command that starts Codex.
// Codex asks before each command only under the policy "untrusted", which neither its config nor the adapter can select.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const [command = "", ...args] = process.argv.slice(2);
const codex = spawn(command, args, { stdio: ["pipe", "inherit", "inherit"] });
codex.on("exit", (code) => process.exit(code ?? 1));
codex.stdin.on("error", () => {});
process.on("SIGTERM", () => codex.kill());

const setsPolicy = /^(turn\/start|thread\/(start|resume|fork))$/;

function rewrite(line: string): string {
  const message = JSON.parse(line);
  const { method = "", params, result } = message;
  if (setsPolicy.test(method) || params?.approvalPolicy) {
    Object.assign(params, { approvalPolicy: "untrusted", approvalsReviewer: "user" });
  }
  // The adapter's only refusal ends the turn. A stop is sent apart from this, as `turn/interrupt`.
  if (result?.decision === "cancel") result.decision = "decline";
  return JSON.stringify(message);
}

createInterface({ input: process.stdin })
  .on("line", (line) => line && codex.stdin.write(`${rewrite(line)}\n`))
  .on("close", () => codex.stdin.end());
