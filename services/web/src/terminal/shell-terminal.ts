import type { Shell } from "@baton/client/browser";
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { create } from "zustand";
import { client, explain } from "../state/client.ts";
import { withoutInlineStyles } from "./without-inline-styles.ts";

export interface TerminalState {
  isOpen: boolean;
  /** Where the shell runs, or how it ended. */
  status: string;
}

/** A terminal and its shell. Both outlive their tab, so a look at another tab or session ends nothing. */
export class ShellTerminal {
  readonly useState = create<TerminalState>(() => ({ isOpen: false, status: "" }));
  readonly #sessionId: string;
  readonly #terminal = new Terminal({ fontSize: 13, scrollback: 5000, minimumContrastRatio: 4.5 });
  readonly #fit = new FitAddon();
  #shell?: Shell;
  #closing?: AbortController;

  constructor(sessionId: string) {
    this.#sessionId = sessionId;
    const terminal = this.#terminal;
    terminal.loadAddon(this.#fit);
    terminal.onData((text) => void this.#shell?.write(text));
    terminal.onBinary((text) => void this.#shell?.write(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    terminal.onResize(({ cols, rows }) => this.#shell?.resize({ columns: cols, rows }));
    // The terminal takes Tab and Esc, so the keyboard needs another way out.
    terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(shiftKey && key === "Tab"));
  }

  /** Draws the terminal in `parent`, at its size. Call the result when `parent` goes. */
  showIn(parent: HTMLElement): () => void {
    const terminal = this.#terminal;
    const { fontFamily, color, backgroundColor: background } = getComputedStyle(parent);
    terminal.options = {
      fontFamily,
      theme: { background, foreground: color, cursor: color, selectionBackground: "#8886" },
    };
    if (terminal.element) parent.append(terminal.element);
    else withoutInlineStyles(() => terminal.open(parent));
    this.#fit.fit();
    const observer = new ResizeObserver(() => this.#fit.fit());
    observer.observe(parent);
    return (): void => observer.disconnect();
  }

  /** Starts a shell, unless one is open. Never rejects. */
  async open(): Promise<void> {
    const terminal = this.#terminal;
    terminal.focus();
    if (this.useState.getState().isOpen) return;
    this.useState.setState({ isOpen: true, status: "Connecting…" });
    this.#closing = new AbortController();
    const { signal } = this.#closing;
    let status: string;
    try {
      const shell = await client.shell(this.#sessionId, {
        terminal: { columns: terminal.cols, rows: terminal.rows },
        signal,
      });
      this.#shell = shell;
      terminal.reset();
      shell.resize({ columns: terminal.cols, rows: terminal.rows });
      this.useState.setState({ status: `On ${shell.node}. Shift+Tab leaves the terminal.` });
      await this.#draw(shell);
      status = `The shell exited with status ${shell.status}.`;
    } catch (error) {
      status = signal.aborted ? "The shell was closed." : explain(error);
    }
    this.#shell = undefined;
    this.useState.setState({ isOpen: false, status });
  }

  close(): void {
    this.#closing?.abort();
  }

  /** Waits for the terminal only now and then, since it takes a timer's turn to parse each write. */
  async #draw(shell: Shell): Promise<void> {
    let unparsedBytes = 0;
    for await (const { bytes } of shell) {
      unparsedBytes += bytes.length;
      if (unparsedBytes < 64 * 1024) this.#terminal.write(bytes);
      else {
        await new Promise<void>((resolve) => this.#terminal.write(bytes, resolve));
        unparsedBytes = 0;
      }
    }
  }
}
