import { type CommandSecrets, type Holding, Mask, type SecretValues_Value } from "@baton/protocol";
import type { Link } from "../link/link.ts";

/** The secrets of one held session. Their values are in memory only, and for as long as its runner. */
export class SessionSecrets implements CommandSecrets {
  /** Hides every value that has been read, unless it was set as unmasked. */
  readonly mask = new Mask();
  /** For Baton's own commands. */
  readonly env: Record<string, string> = {};
  /** For an outside agent, which sends its commands' output to its vendor before Baton sees it. */
  readonly unmaskedEnv: Record<string, string> = {};
  readonly #link: Pick<Link, "call">;
  readonly #holding: Holding;
  readonly #lost: AbortSignal;
  #missing: string[] = [];

  constructor(link: Pick<Link, "call">, holding: Holding, lost: AbortSignal) {
    this.#link = link;
    this.#holding = holding;
    this.#lost = lost;
  }

  /** Fetches the secrets that commands get. */
  async load(names: readonly string[]): Promise<void> {
    for (const { name, value, unmasked } of names.length > 0 ? await this.#fetch(names) : []) {
      this.env[name] = value;
      if (unmasked) this.unmaskedEnv[name] = value;
    }
    this.#missing = names.filter((name) => !Object.hasOwn(this.env, name));
  }

  /** A value for the node's own use, which commands don't get. Undefined if the session's owner has no such secret. */
  async read(name: string): Promise<string | undefined> {
    return (await this.#fetch([name]))[0]?.value;
  }

  /** Tells the user which secrets don't reach the commands of this agent, and why. */
  problems(outsideAgent?: string): string[] {
    const masked = Object.keys(this.env).filter((name) => outsideAgent && !Object.hasOwn(this.unmaskedEnv, name));
    return [
      ...this.#missing.map(
        (name) => `There is no secret ${name}, so commands don't get it. \`baton secret list\` shows those there are.`,
      ),
      ...masked.map(
        (name) =>
          `${outsideAgent} doesn't get the secret ${name}: it sends output to its vendor before Baton can mask it. To allow that, set the secret with --unmasked.`,
      ),
    ];
  }

  async #fetch(names: readonly string[]): Promise<SecretValues_Value[]> {
    const request = { holding: this.#holding, names: [...names] };
    // As if large, so that it goes by HTTP.
    const { values } = await this.#link.call("readSecrets", request, this.#lost, { expectLarge: true });
    for (const { name, value, unmasked } of values) if (!unmasked) this.mask.add(name, value);
    return values;
  }
}
