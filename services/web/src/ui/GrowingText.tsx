import type { ComponentProps, KeyboardEvent, ReactNode } from "react";
import { isTouchScreen } from "./screen.ts";

/** More than fills the box at its tallest. */
const mirroredChars = 4000;

/** Safari ends a composition before it sends the Enter that ended it, which it marks only by this code. */
export const isComposing = (event: KeyboardEvent): boolean => event.nativeEvent.isComposing || event.keyCode === 229;

/** A touch keyboard has no Shift+Enter, so there Enter breaks the line, and only Ctrl+Enter or a button sends. */
export function isSendKey(event: KeyboardEvent): boolean {
  if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return false;
  return event.ctrlKey || event.metaKey || !isTouchScreen();
}

export function onSendKey(send: () => void): (event: KeyboardEvent) => void {
  return (event) => {
    if (!isSendKey(event)) return;
    event.preventDefault();
    send();
  };
}

export function focusAtEnd(area: HTMLTextAreaElement | null): void {
  area?.focus();
  area?.setSelectionRange(area.value.length, area.value.length);
}

/** A text area as tall as its text. An unseen copy gives the height, so typing never forces a layout. */
export function GrowingText(props: ComponentProps<"textarea"> & { value: string }): ReactNode {
  return (
    <div className="growing" data-copy={props.value.slice(0, mirroredChars)}>
      <textarea rows={1} {...props} />
    </div>
  );
}
