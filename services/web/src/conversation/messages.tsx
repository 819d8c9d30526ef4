import type { EventOf } from "@baton/protocol";
import { type Aside, describeAside } from "@baton/transcript";
import {
  ArrowRightLeft,
  Brain,
  CircleAlert,
  CirclePause,
  CircleStop,
  FoldVertical,
  Info,
  type LucideIcon,
  RefreshCw,
} from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import { Markdown } from "../markdown/Markdown.tsx";
import { attempt, client } from "../state/client.ts";
import { Button, CopyButton } from "../ui/buttons.tsx";
import { Disclosure } from "../ui/Disclosure.tsx";
import { Unfold } from "../ui/Output.tsx";
import { Attachments } from "./Attachments.tsx";

const foldedChars = 1500;
const captions = { prompt: "", steer: "Steered", interrupt: "Interrupted" };

interface BubbleProps {
  text: string;
  caption?: string;
  /** The attachments. */
  children?: ReactNode;
}

export function Bubble({ text, caption, children }: BubbleProps): ReactNode {
  const [open, setOpen] = useState(false);
  const long = text.length > foldedChars;
  return (
    <article className="user" aria-label="You">
      {children}
      {text && (
        <div className="bubble">
          {long && !open ? `${text.slice(0, foldedChars)}…` : text}
          {long && <Unfold open={open} label="Show all" onToggle={(): void => setOpen(!open)} />}
        </div>
      )}
      {caption && <small>{caption}</small>}
    </article>
  );
}

export const UserMessage = memo(({ message }: { message: EventOf<"user_message"> }) => (
  <Bubble text={message.text} caption={captions[message.kind]}>
    <Attachments sessionId={message.sessionId} list={message.attachments} />
  </Bubble>
));

function Thinking({ text, active }: { text: string; active: boolean }): ReactNode {
  const summary = (
    <>
      <Brain />
      <span className={active ? "pulse" : undefined}>Thinking</span>
    </>
  );
  return (
    <Disclosure className="thinking" summary={summary}>
      <Markdown text={text} streaming={active} />
    </Disclosure>
  );
}

interface ReplyProps {
  text: string;
  thinking: string;
  streaming: boolean;
}

export const Reply = memo(({ text, thinking, streaming }: ReplyProps) => (
  <article className="reply" aria-label="Agent" aria-busy={streaming}>
    {thinking && <Thinking text={thinking} active={streaming && !text} />}
    {text && <Markdown text={text} streaming={streaming} />}
    {text && !streaming && <CopyButton text={text} label="Copy reply" />}
  </article>
));

const asideIcons: Record<Aside["type"], LucideIcon> = {
  node_changed: ArrowRightLeft,
  retry: RefreshCw,
  compacted: FoldVertical,
  notice: Info,
  error: CircleAlert,
  done: CirclePause,
};

/** `latest` is whether the user could go on from here. */
export const AsideRow = memo(({ event, latest }: { event: Aside; latest: boolean }) => {
  const stopped = event.type === "done" && event.reason === "stopped";
  const Icon = stopped ? CircleStop : asideIcons[event.type];
  return (
    <div className={`aside ${event.type}`}>
      <Icon />
      <p>{describeAside(event)}</p>
      {latest && event.type === "done" && !stopped && (
        <Button onClick={(): unknown => attempt(client.send(event.sessionId, "/continue"))}>Continue</Button>
      )}
    </div>
  );
});
