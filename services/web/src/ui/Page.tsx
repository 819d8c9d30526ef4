import { PanelLeft, WifiOff } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Link } from "wouter";
import { create } from "zustand";
import { useNeedsYou } from "../state/needs-you.ts";
import { useSessionList } from "../state/session-list.ts";
import { IconButton } from "./buttons.tsx";

/** Whether the session list covers the page, on a screen too narrow for both. */
export const useDrawer = create(() => false);

interface PageProps {
  title: string;
  /** Beside the title. */
  tools?: ReactNode;
  connected?: boolean;
  children?: ReactNode;
}

export function Page({ title, tools, connected = true, children }: PageProps): ReactNode {
  const listConnected = useSessionList((list) => list.connected);
  const waiting = useNeedsYou().length;
  useEffect(() => {
    document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${title} · Baton`;
  }, [title, waiting]);
  return (
    <main className="page">
      <header className="bar">
        <IconButton
          icon={PanelLeft}
          label="Show sessions"
          className="narrow"
          data-waiting={waiting > 0}
          aria-description={waiting > 0 ? `${waiting} waiting for you` : undefined}
          onClick={(): void => useDrawer.setState(true)}
        />
        <h1>{title}</h1>
        {tools}
      </header>
      {!(connected && listConnected) && (
        <p className="banner" role="status">
          <WifiOff /> The connection was lost. Reconnecting… Nothing that was accepted will be missed.
        </p>
      )}
      {children}
    </main>
  );
}

/** A page whose content is one scrolling column. Each `h2` in it begins a part. */
export function Sheet({ children, ...page }: PageProps): ReactNode {
  return (
    <Page {...page}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must be within reach of the keyboard */}
      <section className="sheet" aria-label={page.title} tabIndex={0}>
        {children}
      </section>
    </Page>
  );
}

export function Missing({ message }: { message: string }): ReactNode {
  return (
    <Page title="Not found">
      <div className="empty">
        <p>{message}</p>
        <Link href="/" className="button">
          Start a new chat
        </Link>
      </div>
    </Page>
  );
}
