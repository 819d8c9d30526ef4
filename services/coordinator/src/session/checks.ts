import {
  type Attachment,
  agentNamePattern,
  BatonError,
  type Effort,
  efforts,
  explainBadRule,
  type FileEntry,
  isPermissionLevel,
  limits,
  parseRule,
  permissionLevels,
  splitModelName,
  type TreeChanges,
} from "@baton/protocol";

export function invalid(message: string): BatonError {
  return new BatonError("invalid", message);
}

/** One line of ordinary text. */
export function checkName(what: string, text: string, maxChars: number = limits.maxNameChars): string {
  if (text.length > maxChars) throw invalid(`${what} may have at most ${maxChars} characters.`);
  if (/[\p{Cc}\p{Cs}]/u.test(text)) throw invalid(`${what} must be one line, with no control characters.`);
  return text;
}

/** UTC by default. */
export function checkTimeZone(timeZone: string): string {
  try {
    if (timeZone) new Intl.DateTimeFormat("en", { timeZone });
    return timeZone || "UTC";
  } catch {
    throw invalid(`"${timeZone.slice(0, 40)}" is not a time zone. One looks like Europe/Bucharest.`);
  }
}

export function checkPermissions(text: string): string {
  const level = text.toLowerCase();
  if (isPermissionLevel(level)) return level;
  throw invalid(`There is no permission level "${text.slice(0, 40)}". Choose one of: ${permissionLevels.join(", ")}.`);
}

export function checkModel(name: string): string {
  const { provider, id } = splitModelName(checkName("A model's name", name));
  if (!provider || !id) throw invalid(`Name the model as PROVIDER/MODEL, such as ollama/qwen3, not "${name}".`);
  return name;
}

/** Undefined for "default". */
export function checkEffort(text: string): Effort | undefined {
  const effort = efforts.find((level) => level === text.toLowerCase());
  if (effort || text.toLowerCase() === "default") return effort;
  throw invalid(`There is no effort "${text.slice(0, 40)}". Choose one of: ${efforts.join(", ")}, default.`);
}

export function checkAgent(text: string): string {
  const name = text.toLowerCase();
  if (agentNamePattern.test(name)) return name;
  throw invalid(`"${text.slice(0, 80)}" is not an agent's name. \`baton agent list\` shows them.`);
}

export function checkFallback(names: readonly string[]): string[] {
  if (names.length === 1 && names[0] === "none") return [];
  if (names.length > limits.agent.maxFallbacks)
    throw invalid(`There may be at most ${limits.agent.maxFallbacks} fallbacks.`);
  return [...new Set(names.map((name) => (name.includes("/") ? checkModel(name) : checkAgent(name))))];
}

export function checkRules(rules: readonly string[]): string[] {
  const unique = [...new Set(rules)];
  if (unique.length > limits.maxRules) throw invalid(`There may be at most ${limits.maxRules} rules of a kind.`);
  for (const rule of unique) {
    if (!parseRule(checkName("A rule", rule))) throw invalid(explainBadRule(rule));
  }
  return unique;
}

export function checkLabels(labels: Record<string, string>): Record<string, string> {
  checkName("The labels together", Object.entries(labels).flat().join(""), limits.maxNameChars * 10);
  return labels;
}

export function checkCost(maxCostUsd: number): number {
  if (!(Number.isFinite(maxCostUsd) && maxCostUsd >= 0)) throw invalid("A cost limit is a positive number of dollars.");
  return maxCostUsd;
}

export function checkWhole(what: string, value: number, max: number = Number.MAX_SAFE_INTEGER): void {
  if (!(Number.isInteger(value) && value >= 0 && value <= max))
    throw invalid(`${what} must be a whole number from 0 to ${max}.`);
}

export function checkHashes(hashes: readonly string[]): void {
  if (!hashes.every((hash) => typeof hash === "string" && /^[0-9a-f]{64}$/.test(hash)))
    throw invalid("A blob's name is its SHA-256 in hex.");
}

export function checkMessage(text: string, attachments: readonly Attachment[]): void {
  if (!text.trim() && attachments.length === 0) throw invalid("The message is empty.");
  if (Buffer.byteLength(text) > limits.maxPromptBytes) {
    throw new BatonError(
      "too_large",
      `A message may hold ${limits.maxPromptBytes >> 20} MiB. Send it as a file instead.`,
    );
  }
  if (attachments.length > limits.maxAttachments) {
    throw invalid(`A message may have at most ${limits.maxAttachments} attachments.`);
  }
  for (const { name, mediaType, size, chunks } of attachments) {
    checkName("An attachment's name", name + mediaType);
    checkWhole("An attachment's size", size);
    if (Math.max(size, chunks.length * limits.blobBytes) > limits.maxAttachmentBytes) {
      throw new BatonError("too_large", `An attachment may hold ${limits.maxAttachmentBytes >> 20} MiB.`);
    }
  }
}

export function checkPath(path: string): void {
  if (Buffer.byteLength(path) > limits.maxTreePathBytes)
    throw invalid(`A path may have at most ${limits.maxTreePathBytes} bytes.`);
  if (/\0|(^|\/)\.{0,2}(\/|$)/.test(path) || !path.isWellFormed())
    throw invalid(`${JSON.stringify(path.slice(0, 200))} is not a path inside a workspace.`);
}

export function checkEntry({ path, mode, size, chunks, target }: FileEntry): void {
  checkPath(path);
  checkWhole("A file's mode", mode, 0o7777);
  checkWhole("A file's size", size);
  checkHashes(chunks);
  if (chunks.length > limits.maxFileChunks) throw invalid(`A file may have at most ${limits.maxFileChunks} blobs.`);
  if (target.includes("\0")) throw invalid("A link's target can't hold a NUL character.");
  if (target.length > limits.maxPathChars)
    throw invalid(`A link's target may have at most ${limits.maxPathChars} characters.`);
}

export function checkChanges({ changed, removed }: TreeChanges): void {
  if (new Set(changed.map(({ path }) => path)).size < changed.length) throw invalid("A tree names each path once.");
  for (const path of removed) checkPath(path);
  for (const entry of changed) checkEntry(entry);
}
