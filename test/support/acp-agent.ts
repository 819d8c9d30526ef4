import { fileURLToPath } from "node:url";

export const agentPath = fileURLToPath(new URL("acp-agent.js", import.meta.url));

/** An entry for `agents:` in a node's config. The scripted model sees "You are NAME." as its system prompt. */
export function testAgent(name: string, { flags = [] as string[], env = {}, ...more }: Record<string, unknown> = {}) {
  return {
    command: process.execPath,
    args: [agentPath, ...(flags as string[])],
    env: { TEST_AGENT_NAME: name, ...(env as object) },
    state_env: "TEST_AGENT_HOME",
    ...more,
  };
}
