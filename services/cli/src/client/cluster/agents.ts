import { connect } from "@baton/client";
import { type JsonFlag, note, printJson, printTable } from "../output/output.ts";

export async function listAgents({ json }: JsonFlag): Promise<void> {
  const { nodes } = await connect().api.nodes.list();
  const offers = nodes
    .flatMap(({ name: node, state, agents }) => agents.map(({ name: agent, login }) => ({ agent, node, state, login })))
    .sort((a, b) => a.agent.localeCompare(b.agent));
  if (json) return printJson(offers);
  const rows = offers.map(({ agent, node, state, login }) => [agent, node, state, login]);
  if (rows.length > 0) printTable(["AGENT", "NODE", "STATE", "LOGGED IN"], rows);
  else note("No node has an outside agent. On a node, run `baton agent install claude`, or codex, opencode or gemini.");
  if (offers.some(({ login }) => login === "no")) {
    note("Log one in with `baton agent login NAME` on its node, or give it a model with --model PROVIDER/MODEL.");
  }
}
