import { withoutKeys } from "./config.ts";

/** What is content, or is named by its hash, and so must travel byte for byte. Git records no URL of its own in it. */
const verbatim =
  /(^|\/)(objects\/|(hooks|reftable|rr-cache|rebase-apply|rebase-merge)\/[^/]+(\/\w+image[.\d]*)?$|(index|sharedindex\.\w+|packed-refs)$)/;
const isRef = /^((modules|worktrees)\/.+\/)?refs\//;

/**
 * CI systems, `git clone https://TOKEN@host` and `git pull https://TOKEN@host` leave secrets in a repository's config,
 * reflogs and other notes. They stay on their machine.
 */
export function withoutCredentials(text: string): string {
  if (text.includes("\0")) return text;
  return withoutKeys(text, String.raw`extraheader|helper|[\w-]*(?:pass|password|token|secret)`)
    .replace(/\b((?:https?|ftps?|socks\w*):\/\/)[^\s/"]*@/gi, "$1")
    .replace(/(:\/\/[^\s/":@]*):[^\s/"]*@/g, "$1@")
    .replace(/^([ \t]*proxy[ \t]*=[ \t]*"?)[^\s/"]*@/gim, "$1")
    .replace(/([?&][\w-]*(?:token|key|secret|password|signature|sig)=)[^\s&"]+/gi, "$1");
}

/** How a file of a git directory is rewritten on its way, given its path from there. */
export function rewriteOf(path: string): typeof withoutCredentials | undefined {
  const mayHoldUrl = /(^|\/)(logs\/|config$)/.test(path) || !(verbatim.test(path) || isRef.test(path));
  return mayHoldUrl ? withoutCredentials : undefined;
}

/** The same, given a path in a workspace. */
export function rewriteInGit(path: string): typeof withoutCredentials | undefined {
  const inner = /(?:^|\/)\.git\/(.+)/s.exec(path)?.[1];
  return inner === undefined ? undefined : rewriteOf(inner);
}
