import { CircleAlert, X } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { useToast } from "../state/client.ts";
import { IconButton } from "./buttons.tsx";
import { useEscape } from "./escape.ts";

const shownMs = 10_000;
const dismiss = (): void => useToast.setState({ message: undefined });

export function Toast(): ReactNode {
  const { message } = useToast();
  useEffect(() => {
    const timer = message ? setTimeout(dismiss, shownMs) : undefined;
    return (): void => clearTimeout(timer);
  }, [message]);
  useEscape(message !== undefined, dismiss);
  if (!message) return null;
  return (
    <div className="toast" role="alert">
      <CircleAlert className="bad" />
      <p>{message}</p>
      <IconButton icon={X} label="Dismiss" onClick={dismiss} />
    </div>
  );
}
