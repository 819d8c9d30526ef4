// An allow rule must cover all of a call. A deny rule needs only to touch a part of it, so each match here is wide.
import { basename } from "node:path";
import { netRule, parseRule, type Rule } from "@baton/protocol";
import picomatch from "picomatch";
import { resolvePath } from "../files/paths.ts";
import { type SessionPaths, withHome } from "../files/session-paths.ts";
import { parseAuthority } from "../network/dial.ts";
import type { Need } from "../tool.ts";
import { matchesHost } from "./hosts.ts";
import { matchesCommand, matchesWildcards } from "./patterns.ts";

type DenyRule = Rule & { text: string };

const readers = ["read_file", "search_files", "list_directory", "glob_files"];
const writers = ["write_file", "edit_file", "delete_file", "move_file"];

/** The deny rules of a session and its node. Each method returns the rule that it found. */
export class DenyRules {
  readonly #rules: DenyRule[];
  readonly #paths: SessionPaths;
  readonly #pathMatchers = new Map<string, (path: string) => boolean>();

  constructor(texts: readonly string[], paths: SessionPaths) {
    this.#rules = texts.flatMap((text) => {
      const rule = parseRule(text);
      return rule ? [{ ...rule, text }] : [];
    });
    this.#paths = paths;
  }

  /** Commands must then go through the proxy at every level. */
  get limitsNetwork(): boolean {
    return this.#rules.some(({ tool }) => tool === netRule);
  }

  async find(tool: string, need: Need): Promise<string | undefined> {
    if (this.#rules.length === 0) return undefined;
    const whole = this.#rules.find(
      (rule) => matchesWildcards(rule.tool, tool.toLowerCase()) && (rule.pattern ?? "*") === "*",
    );
    if (whole) return whole.text;
    switch (need.kind) {
      case "read":
      case "write":
        return this.findForPath(need.target.path, need.kind);
      case "fetch":
        return this.#findForFetch(need);
      case "net":
        return this.findForHost(need.host, need.port);
      case "command":
        return this.#findForScript(need.command);
      default:
        return undefined;
    }
  }

  /** A rule for one file tool holds for the others too. What may not be read may not be edited, which would show it. */
  findForPath(path: string, kind: "read" | "write"): string | undefined {
    return this.#first(kind === "read" ? readers : [...readers, ...writers], (pattern) =>
      this.#pathMatcher(pattern)(path),
    );
  }

  findForHost(host: string, port: number): string | undefined {
    return this.#rules.find(({ tool, pattern = "*" }) => tool === netRule && matchesHost(pattern, { host, port }))
      ?.text;
  }

  #findForFetch({ host: given, port = 443 }: Extract<Need, { kind: "fetch" }>): string | undefined {
    const host = parseAuthority(`${given}:${port}`)?.host ?? given;
    const named = this.#first(["web_fetch"], (pattern) => matchesWildcards(pattern.toLowerCase(), host));
    return named ?? this.findForHost(host, port);
  }

  async #findForScript(script: string): Promise<string | undefined> {
    const { commands, files } = (await import("./mentions.ts")).mentionsOf(script);
    const matches = (pattern: string): boolean =>
      matchesWildcards(pattern, script.trim()) ||
      commands.some(([name = "", ...args]) =>
        [name, basename(name)].some((as) => matchesCommand(pattern, [as, ...args])),
      );
    let found = this.#first(["bash", "bash_in_workspace"], matches);
    if (!this.#first([...readers, ...writers], () => true)) return found;
    for (const { kind, path } of files) found ??= this.findForPath(resolvePath(this.#paths.root, withHome(path)), kind);
    return found;
  }

  #first(tools: string[], matches: (pattern: string) => boolean): string | undefined {
    const applies = (rule: Rule): boolean => tools.some((tool) => matchesWildcards(rule.tool, tool));
    return this.#rules.find((rule) => rule.pattern !== undefined && applies(rule) && matches(rule.pattern))?.text;
  }

  /** A pattern covers all below what it matches. Its fixed start is resolved, as the paths that it meets are. */
  #pathMatcher(pattern: string): (path: string) => boolean {
    let matcher = this.#pathMatchers.get(pattern);
    if (matcher) return matcher;
    const { base, glob } = picomatch.scan(withHome(pattern), { unescape: true, nonegate: true });
    const start = resolvePath(this.#paths.root, base).replace(/[\\*?[\]{}()!+@|]/g, "\\$&");
    const whole = (glob ? `${start}/${glob}` : start).replace(/^\/\//, "/").replace(/\/$/, "");
    matcher = picomatch([whole, `${whole}/**`].filter(Boolean), { dot: true, nocase: process.platform === "darwin" });
    this.#pathMatchers.set(pattern, matcher);
    return matcher;
  }
}
