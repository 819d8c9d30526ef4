import { routes } from "@baton/protocol";
import { LogOut, Network } from "lucide-react";
import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { useCluster, useNodes } from "../state/cluster.ts";
import { confirm } from "../ui/Dialog.tsx";
import { Menu } from "../ui/Menu.tsx";
import { pages } from "./pages.ts";

async function signOut(): Promise<void> {
  const body = "To sign in again, run baton open in a terminal. Unsent drafts are removed.";
  if (!(await confirm({ title: "Sign out?", body, action: "Sign out" }))) return;
  await fetch(routes.logout, { method: "POST" });
  localStorage.clear();
  location.reload();
}

export function SidebarFoot(): ReactNode {
  const [current, navigate] = useLocation();
  const status = useCluster((cluster) => cluster.status);
  const online = useNodes().filter(({ state }) => state !== "offline").length;
  const links = pages
    .filter(({ listed }) => !listed || (status && listed(status)))
    .map(({ path, title, icon }) => ({ icon, label: title, run: (): void => navigate(path) }));
  return (
    <div className="sidebar-foot">
      <Link href="/nodes" className="nav-item" aria-current={current === "/nodes" ? "page" : undefined}>
        <Network />
        <span className="grow">Nodes</span>
        <small>{online} online</small>
      </Link>
      <Menu label="More" items={[...links, { icon: LogOut, label: "Sign out", run: signOut }]} />
    </div>
  );
}
