// Two files in the git directory of a subdirectory's own repository lead back to the whole one.

/** Holds the subdirectory's path. */
export const prefixFile = "baton/prefix";
export const originsFile = "baton/origins";

/**
 * Which commit of the whole repository each commit of a subdirectory's history stands for, and which commit each ref
 * had. Many commits leave a subdirectory as it is, so a ref's commit may be later than the one that made its history.
 */
export type Origins = Map<string, { own: string | undefined; whole: string }>;

/** One line each: the commit or ref, its commit in the subdirectory's history or `-`, and its commit in the whole. */
export function formatOrigins(origins: Origins): string {
  return Array.from(origins, ([name, { own, whole }]) => `${name} ${own ?? "-"} ${whole}\n`).join("");
}

export function parseOrigins(text: string): Origins {
  const lines = text.matchAll(/^(\S+) (?:-|([0-9a-f]{40,64})) ([0-9a-f]{40,64})$/gm);
  return new Map(Array.from(lines, ([, name = "", own, whole = ""]) => [name, { own, whole }]));
}
