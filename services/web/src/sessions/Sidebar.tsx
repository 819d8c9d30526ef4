import { routes } from "@baton/protocol";
import { LogOut, Network, Search, SquarePen } from "lucide-react";
import { type ReactNode, useDeferredValue, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { Link, useLocation } from "wouter";
import { attempt } from "../state/client.ts";
import { useCanAct, useNodes } from "../state/cluster.ts";
import { IconButton } from "../ui/buttons.tsx";
import { confirm } from "../ui/Dialog.tsx";
import { useKey } from "../ui/hooks.ts";
import { useDrawer } from "../ui/Page.tsx";
import { SessionList } from "./SessionList.tsx";

const modifier = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";

async function signOut(): Promise<void> {
  const body = "To sign in again, run baton open in a terminal. Unsent drafts are removed.";
  if (!(await confirm({ title: "Sign out?", body, action: "Sign out" }))) return;
  if (!(await attempt(fetch(routes.logout, { method: "POST" })))) return;
  localStorage.clear();
  location.reload();
}

export function Sidebar(): ReactNode {
  const [search, setSearch] = useState("");
  const [path] = useLocation();
  const input = useRef<HTMLInputElement>(null);
  const online = useNodes().filter(({ state }) => state !== "offline").length;
  useKey((event) => {
    if (!(event.ctrlKey || event.metaKey) || event.key !== "k") return;
    event.preventDefault();
    flushSync(() => useDrawer.setState(true));
    input.current?.select();
  });
  return (
    <nav className="sidebar" aria-label="Baton">
      <div className="brand">
        <img src="/icon.svg" alt="" /> Baton
      </div>
      {useCanAct() && (
        <Link href="/" className="nav-item" onClick={(): void => useDrawer.setState(false)}>
          <SquarePen />
          <span className="grow">New chat</span>
          <kbd aria-hidden>{modifier} ⇧ O</kbd>
        </Link>
      )}
      <label className="nav-item search">
        <Search />
        <input
          ref={input}
          type="search"
          placeholder="Search"
          aria-label="Search sessions"
          value={search}
          onChange={(event): void => setSearch(event.target.value)}
          onKeyDown={(event): void => {
            if (event.key !== "Escape") return;
            event.preventDefault();
            setSearch("");
            useDrawer.setState(false);
          }}
        />
        <kbd aria-hidden>{modifier} K</kbd>
      </label>
      <SessionList search={useDeferredValue(search)} />
      <div className="sidebar-foot">
        <Link href="/nodes" className="nav-item" aria-current={path === "/nodes" ? "page" : undefined}>
          <Network />
          <span className="grow">Nodes</span>
          <small>{online} online</small>
        </Link>
        <IconButton icon={LogOut} label="Sign out" onClick={signOut} />
      </div>
    </nav>
  );
}
