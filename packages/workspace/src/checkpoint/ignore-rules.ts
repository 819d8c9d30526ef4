import ignore, { type Ignore } from "ignore";

/** One file of patterns. Its paths are absolute, so that it may lie above the root. */
export interface Layer {
  directory: string;
  patterns: Ignore;
}

/** The layers that apply in a directory, the one with the last word first. */
export type Rules = readonly Layer[];

export function compilePatterns(text: string, ignoreCase: boolean): Ignore {
  return ignore({ ignoreCase, allowRelativePaths: true }).add(text);
}

function subject(layer: Layer, absolute: string, isDirectory: boolean): string {
  const path = absolute.slice(layer.directory.length + (layer.directory === "/" ? 0 : 1));
  return isDirectory ? `${path}/` : path;
}

export function isIgnored(rules: Rules, absolute: string, isDirectory: boolean): boolean {
  for (const layer of rules) {
    const { ignored, unignored } = layer.patterns.test(subject(layer, absolute, isDirectory));
    if (ignored || unignored) return ignored;
  }
  return false;
}

/**
 * The rules inside a directory that is not ignored. An overruled layer would go on ignoring everything in it for the
 * directory's sake, so that layer gets an exception.
 */
export function rulesInside(rules: Rules, absolute: string): Rules {
  return rules.map((layer) => {
    const path = subject(layer, absolute, true);
    if (!layer.patterns.ignores(path)) return layer;
    const exception = `!/${path.replace(/[\\*?[\]]/g, "\\$&")}`;
    return { ...layer, patterns: compilePatterns("", false).add(layer.patterns).add(exception) };
  });
}
