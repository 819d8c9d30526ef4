import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { type BatonOptions, batonPath, cleanEnv, emptyHome } from "../baton.ts";
import { eventually } from "../eventually.ts";

const quoted = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;

export interface TerminalOptions extends BatonOptions {
  columns?: number;
  rows?: number;
}

/** The built `baton` command in a real terminal: a tmux server of its own, on a private socket. */
export class Terminal {
  readonly #directory = mkdtempSync(join(tmpdir(), "baton-tmux-"));
  readonly #env: NodeJS.ProcessEnv;

  private constructor({ home, env }: TerminalOptions) {
    this.#env = {
      ...cleanEnv(),
      NO_COLOR: "",
      TMUX: "",
      SHELL: "/bin/sh",
      LC_ALL: "C.UTF-8",
      HOME: emptyHome,
      BATON_HOME: home,
      ...env,
    };
  }

  /** The terminal shows "$ baton" before the command, and "exit N" after it. */
  static async open(args: string[], options: TerminalOptions) {
    const { columns = 80, rows = 24, cwd = options.home } = options;
    const terminal = new Terminal(options);
    const command = [process.execPath, batonPath, ...args].map(quoted).join(" ");
    const script = `echo '$ baton'; ${command}; echo "exit $?"; exec cat`;
    const config = join(terminal.#directory, "config");
    writeFileSync(config, "set -g status off\nset -g history-limit 20000\n");
    await terminal.tmux("-f", config, "new-session", "-d", "-x", `${columns}`, "-y", `${rows}`, "-c", cwd, script);
    return terminal;
  }

  get socket() {
    return join(this.#directory, "socket");
  }

  async tmux(...args: string[]) {
    const options = { env: this.#env, maxBuffer: 1 << 26 };
    return (await promisify(execFile)("tmux", ["-u", "-S", this.socket, ...args], options)).stdout;
  }

  /** Keys by tmux's names, such as Enter, Up or C-c. */
  press = (...keys: string[]) => this.tmux("send-keys", ...keys);
  type = (text: string) => this.tmux("send-keys", "-l", "--", text);
  enter = (text: string) => this.type(`${text}\r`);
  resize = (columns: number, rows: number) => this.tmux("resize-window", "-x", `${columns}`, "-y", `${rows}`);
  screen = () => this.tmux("capture-pane", "-p");
  /** The scrollback and the screen. */
  all = (...flags: string[]) => this.tmux("capture-pane", "-p", "-S", "-", ...flags);

  async paste(text: string) {
    writeFileSync(join(this.#directory, "paste"), text);
    await this.tmux("load-buffer", join(this.#directory, "paste"), ";", "paste-buffer", "-p");
  }

  /** Waits until the screen shows this, and returns the screen. */
  shows(wanted: string | RegExp) {
    return this.#until(`never showed ${wanted}`, (screen) =>
      typeof wanted === "string" ? screen.includes(wanted) : wanted.test(screen),
    );
  }

  hides(unwanted: string) {
    return this.#until(`still shows ${unwanted}`, (screen) => !screen.includes(unwanted));
  }

  async close() {
    await this.tmux("kill-server");
    rmSync(this.#directory, { recursive: true, force: true });
  }

  async #until(failure: string, check: (screen: string) => boolean) {
    let screen = "";
    await eventually(async () => {
      screen = await this.screen();
      return check(screen);
    }, 30_000).catch((cause) => {
      throw new Error(`The terminal ${failure}:\n${screen}`, { cause });
    });
    return screen;
  }
}
