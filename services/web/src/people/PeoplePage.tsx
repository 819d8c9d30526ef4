import type { ReactNode } from "react";
import { useCluster } from "../state/cluster.ts";
import { Sheet } from "../ui/Page.tsx";
import { Audit } from "./Audit.tsx";
import { Tokens } from "./Tokens.tsx";
import { Users } from "./Users.tsx";

export default function PeoplePage(): ReactNode {
  const role = useCluster(({ status }) => status?.role);
  return (
    <Sheet title="People">
      <Users />
      {role && role !== "viewer" && <Tokens />}
      {role === "operator" && <Audit />}
    </Sheet>
  );
}
