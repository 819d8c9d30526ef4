const secretName =
  /^BATON_|^OTEL_.*HEADERS$|^(ANTHROPIC|OPENAI|AZURE_OPENAI|OPENROUTER|DEEPSEEK|GEMINI|GROQ|MISTRAL|XAI|OLLAMA)_\w*(KEY|TOKEN)$/;

/** Tells common programs that nobody is there to answer or to turn pages. */
const unattended = {
  TERM: "dumb",
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_EDITOR: "true",
  GIT_TERMINAL_PROMPT: "0",
  SSH_ASKPASS_REQUIRE: "never",
  DEBIAN_FRONTEND: "noninteractive",
};

/** The node's own environment, without its keys. */
export function inheritedEnvironment(secretEnv: readonly string[]): NodeJS.ProcessEnv {
  const kept = Object.entries(process.env).filter(([name]) => !secretName.test(name) && !secretEnv.includes(name));
  return Object.fromEntries(kept);
}

export function commandEnvironment(secretEnv: readonly string[]): NodeJS.ProcessEnv {
  // With CDPATH, `cd src` could lead out of the workspace.
  return { ...inheritedEnvironment(secretEnv), ...unattended, CDPATH: undefined };
}
