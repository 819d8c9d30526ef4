import type { EventOf } from "@baton/protocol";
import { describeStatusEvent, type StatusEvent } from "@baton/transcript";
import {
  ArrowRightLeft,
  Brain,
  CircleAlert,
  CirclePause,
  CircleStop,
  FoldVertical,
  GitBranch,
  GitPullRequest,
  History,
  Info,
  type LucideIcon,
  Pencil,
  RefreshCw,
  ShieldCheck,
  ShieldX,
} from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import { rewind } from "../history/actions.tsx";
import { PromptEditor } from "../history/PromptEditor.tsx";
import { Markdown } from "../markdown/Markdown.tsx";
import { client } from "../state/client.ts";
import { useCluster } from "../state/cluster.ts";
import { useKept } from "../state/storage.ts";
import { PullRequestLink } from "../task/PullRequestLink.tsx";
import { Button, CopyButton, IconButton } from "../ui/buttons.tsx";
import { Disclosure } from "../ui/Disclosure.tsx";
import { Unfold } from "../ui/Output.tsx";
import { Attachments } from "./Attachments.tsx";

const foldedChars = 1500;
const captions = { prompt: "", steer: "Steered", interrupt: "Interrupted" };

interface BubbleProps {
  text: string;
  caption?: ReactNode;
  /** Who sent it, if not this user. */
  sender?: string;
  /** The attachments. */
  children?: ReactNode;
  onEdit?(): void;
}

export function Bubble({ text, caption, sender, children, onEdit }: BubbleProps): ReactNode {
  const [open, setOpen] = useState(false);
  const long = text.length > foldedChars;
  return (
    <article className="user" aria-label={sender ?? "You"}>
      {sender && <small>{sender}</small>}
      {children}
      {text && (
        <div className="bubble">
          {long && !open ? `${text.slice(0, foldedChars)}…` : text}
          {long && <Unfold open={open} label="Show all" onToggle={(): void => setOpen(!open)} />}
        </div>
      )}
      {caption && <small>{caption}</small>}
      {onEdit && (
        <IconButton icon={Pencil} label="Edit this message and run again" className="edit-prompt" onClick={onEdit} />
      )}
    </article>
  );
}

export const UserMessage = memo(({ message, canEdit }: { message: EventOf<"user_message">; canEdit: boolean }) => {
  const [edited, setEdited] = useKept<string | undefined>(`edit ${message.sessionId} ${message.seq}`, undefined);
  const sender = useCluster(({ status }) => (status && message.sender !== status.user ? message.sender : undefined));
  const attachments = <Attachments sessionId={message.sessionId} list={message.attachments} />;
  if (edited !== undefined) {
    return (
      <Bubble text="">
        {attachments}
        <PromptEditor message={message} text={edited} onChange={setEdited} />
      </Bubble>
    );
  }
  const onEdit = canEdit && message.kind === "prompt" ? (): void => setEdited(message.text) : undefined;
  return (
    <Bubble text={message.text} sender={sender} caption={captions[message.kind]} onEdit={onEdit}>
      {attachments}
    </Bubble>
  );
});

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

const asideIcons: Record<StatusEvent["type"], LucideIcon> = {
  node_changed: ArrowRightLeft,
  background_ended: Info,
  retry: RefreshCw,
  compacted: FoldVertical,
  rewound: History,
  notice: Info,
  cloned: GitBranch,
  checked: ShieldCheck,
  pushed: GitPullRequest,
  error: CircleAlert,
  done: CirclePause,
};

/** The key names the record, so two windows that both press Continue send it once. */
const goOn = ({ sessionId, seq }: StatusEvent): Promise<unknown> =>
  client.send(sessionId, "/continue", { key: `continue ${seq}` });

/** `latest` is whether the user could go on from here. */
export const AsideRow = memo(({ event, latest }: { event: StatusEvent; latest: boolean }) => {
  const stopped = event.type === "done" && event.reason === "stopped";
  const Icon = stopped ? CircleStop : event.type === "checked" && !event.passed ? ShieldX : asideIcons[event.type];
  return (
    <div className={`aside ${event.type}`}>
      <Icon />
      <p>{describeStatusEvent(event)}</p>
      {event.type === "pushed" && <PullRequestLink {...event} />}
      {latest && event.type === "rewound" && (
        <Button onClick={(): unknown => rewind(event.sessionId, { undo: true }, "Undo")}>Undo</Button>
      )}
      {latest && event.type === "done" && !stopped && <Button onClick={(): unknown => goOn(event)}>Continue</Button>}
    </div>
  );
});
