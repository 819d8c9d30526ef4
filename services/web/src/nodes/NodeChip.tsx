import { Laptop, type LucideIcon, Server } from "lucide-react";
import type { ReactNode } from "react";
import { useCluster } from "../state/cluster.ts";

export const kindIcons = { local: Laptop, server: Server };

export function useNodeIcon(name: string): LucideIcon {
  return (
    kindIcons[useCluster(({ status }) => status?.nodes.find((node) => node.name === name)?.kind ?? "server")] ?? Server
  );
}

export function NodeChip({ name }: { name: string }): ReactNode {
  const Icon = useNodeIcon(name);
  return (
    <span className="chip">
      <Icon /> {name}
    </span>
  );
}
