import { Ellipsis, type LucideIcon } from "lucide-react";
import { type KeyboardEvent, type ReactNode, type ToggleEvent, useId, useRef, useState } from "react";
import { createPortal, flushSync } from "react-dom";
import { attempt } from "../state/client.ts";
import { IconButton } from "./buttons.tsx";

export interface MenuItem {
  icon: LucideIcon;
  label: string;
  danger?: boolean;
  run(): unknown;
}

const gapPx = 4;

function moveFocus(event: KeyboardEvent<HTMLElement>): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const items = [...event.currentTarget.querySelectorAll("button")];
  items.at((items.indexOf(event.target as HTMLButtonElement) + step) % items.length)?.focus();
}

export function Menu({ label, items }: { label: string; items: MenuItem[] }): ReactNode {
  const id = useId();
  const [used, setUsed] = useState(false);
  const button = useRef<HTMLButtonElement>(null);
  function place({ currentTarget: menu, newState }: ToggleEvent<HTMLElement>): void {
    if (newState !== "open" || !button.current) return;
    const { top, bottom, right } = button.current.getBoundingClientRect();
    const below = bottom < innerHeight * 0.6;
    menu.style.right = `${innerWidth - right}px`;
    menu.style.top = below ? `${bottom + gapPx}px` : "auto";
    menu.style.bottom = below ? "auto" : `${innerHeight - top + gapPx}px`;
  }
  const menu = (
    <div
      id={id}
      popover="auto"
      role="menu"
      className="menu"
      onBeforeToggle={place}
      onToggle={({ currentTarget, newState }): unknown =>
        newState === "open" && currentTarget.querySelector("button")?.focus()
      }
      onKeyDown={moveFocus}
    >
      {items.map(({ icon: Icon, label, danger, run }) => (
        <button
          key={label}
          type="button"
          role="menuitem"
          className={danger ? "bad" : undefined}
          onClick={({ currentTarget }): void => {
            currentTarget.parentElement?.hidePopover();
            void attempt(Promise.resolve(run()));
          }}
        >
          <Icon />
          {label}
        </button>
      ))}
    </div>
  );
  return (
    <>
      <IconButton
        ref={button}
        icon={Ellipsis}
        label={label}
        popoverTarget={id}
        aria-haspopup="menu"
        onClick={(): void => flushSync(() => setUsed(true))}
      />
      {/* Outside its row, since a browser closes a popover that moves, and a live list moves its rows. */}
      {used && createPortal(menu, document.body)}
    </>
  );
}
