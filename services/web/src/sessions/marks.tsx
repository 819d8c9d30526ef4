import type { Session } from "@baton/protocol";
import { CircleAlert, Clock, Hand, type LucideIcon, MessagesSquare } from "lucide-react";
import type { ReactNode } from "react";
import { kindIcons } from "../nodes/NodeChip.tsx";
import { Mark, type MarkProps, running } from "../ui/Mark.tsx";
import { Telegram, WeChat } from "./platform-icons.ts";

const platforms = new Map<string, [LucideIcon, string]>([
  ["telegram", [Telegram, "Telegram"]],
  ["wechat", [WeChat, "WeChat"]],
]);

export function OriginIcon({ session: { origin, platform, node } }: { session: Session }): ReactNode {
  const [icon, name] =
    origin === "platform"
      ? (platforms.get(platform) ?? [MessagesSquare, platform])
      : [kindIcons[origin] ?? kindIcons.server, origin === "local" ? "Local" : "Remote"];
  return <Mark icon={icon} label={node ? `${name}, on ${node}` : name} />;
}

function markOf({ state, lastDone, waitingReason }: Session): MarkProps | undefined {
  if (state === "running") return running;
  if (state === "needs_input") return { icon: Hand, label: "Needs input", tone: "warn" };
  if (state === "waiting") return { icon: Clock, label: `Waiting: ${waitingReason}` };
  if (lastDone === "failed" || lastDone === "circuit_breaker")
    return { icon: CircleAlert, label: "Failed", tone: "bad" };
  return undefined;
}

export function StateMark({ session }: { session: Session }): ReactNode {
  const mark = markOf(session);
  return mark && <Mark {...mark} />;
}
