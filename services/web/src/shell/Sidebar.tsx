import { Search, SquarePen } from "lucide-react";
import { type ReactNode, useDeferredValue, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { Link } from "wouter";
import { SessionList } from "../sessions/SessionList.tsx";
import { useCanAct } from "../state/cluster.ts";
import { useKey } from "../ui/hooks.ts";
import { useDrawer } from "../ui/Page.tsx";
import { SidebarFoot } from "./SidebarFoot.tsx";

const modifier = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";

export function Sidebar(): ReactNode {
  const [search, setSearch] = useState("");
  const input = useRef<HTMLInputElement>(null);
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
      <SidebarFoot />
    </nav>
  );
}
