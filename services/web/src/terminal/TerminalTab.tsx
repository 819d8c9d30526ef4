import "@xterm/xterm/css/xterm.css";
import "./terminal.css";
import { type ReactNode, useCallback } from "react";
import { type TabProps, useInspector } from "../state/inspector.ts";
import { Button } from "../ui/buttons.tsx";
import { ShellTerminal } from "./shell-terminal.ts";

const terminals = new Map<string, ShellTerminal>();

/** Choosing the tab starts a shell. Going through sessions with the tab open must not start one in each. */
let wasChosen = true;
useInspector.subscribe(() => {
  wasChosen = true;
});

function terminalOf(sessionId: string): ShellTerminal {
  const terminal = terminals.get(sessionId) ?? new ShellTerminal(sessionId);
  terminals.set(sessionId, terminal);
  return terminal;
}

export default function TerminalTab({ session }: TabProps): ReactNode {
  const terminal = terminalOf(session.id);
  const { isOpen, status } = terminal.useState();
  const show = useCallback(
    (parent: HTMLDivElement) => {
      const hide = terminal.showIn(parent);
      if (wasChosen) void terminal.open();
      wasChosen = false;
      return hide;
    },
    [terminal],
  );
  return (
    <>
      <div className="shell-status">
        <span role="status">{status || "A shell in the session's workspace, on its node."}</span>
        <Button key={String(isOpen)} onClick={(): void => (isOpen ? terminal.close() : void terminal.open())}>
          {isOpen ? "Close the shell" : "Open a shell"}
        </Button>
      </div>
      <div className="shell-screen" key={session.id} ref={show} />
    </>
  );
}
