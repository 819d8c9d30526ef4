import { counted, limits, routes } from "@baton/protocol";
import { LogOut, Network } from "lucide-react";
import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { useCluster, useNodes } from "../state/cluster.ts";
import { unsent } from "../state/outbox.ts";
import { forgetUser } from "../state/storage.ts";
import { askForm } from "../ui/Dialog.tsx";
import { Menu } from "../ui/Menu.tsx";
import { pages } from "./pages.ts";

async function endSignIn(): Promise<void> {
  const signal = AbortSignal.timeout(limits.webSendTimeoutMs);
  const response = await fetch(routes.logout, { method: "POST", signal }).catch(() => undefined);
  if (!response?.ok && response?.status !== 401)
    throw new Error("Baton can't be reached, so you are still signed in. Try again when the connection is back.");
  await forgetUser();
}

function signOut(): Promise<void> {
  const { length } = unsent();
  const lost = length > 0 ? `Drafts and ${counted(length, "unsent message")}` : "Drafts";
  const body = `To sign in again, run baton open in a terminal. ${lost} are removed.`;
  return askForm({ title: "Sign out?", body, action: "Sign out", submit: endSignIn });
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
