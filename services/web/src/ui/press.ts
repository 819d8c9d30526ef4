import { type ComponentProps, type MouseEvent, useState } from "react";
import { attempt } from "../state/client.ts";
import { isTouchScreen } from "./screen.ts";

/** Safari on a phone doesn't count taps, so there a second tap is one that comes this soon and this close. */
const doubleTap = { ms: 350, px: 24 };

/** The last click, if it was on a button that acts. */
let acted: globalThis.MouseEvent | undefined;

function repeats(first: globalThis.MouseEvent, next: globalThis.MouseEvent): boolean {
  // A click made with the keyboard has a count of 0.
  if (next.detail !== 1) return next.detail > 1;
  const distance = Math.hypot(next.clientX - first.clientX, next.clientY - first.clientY);
  const soon = next.timeStamp - first.timeStamp < doubleTap.ms;
  return soon && distance < doubleTap.px && isTouchScreen();
}

// The first click of a double click often puts something else under the pointer, so the whole page ignores the second.
addEventListener(
  "click",
  (event) => {
    if (acted && repeats(acted, event)) {
      event.preventDefault();
      event.stopPropagation();
    } else acted = undefined;
  },
  { capture: true },
);

export type PressProps = Omit<ComponentProps<"button">, "onClick"> & {
  /** While a promise that it returns is pending, the button is off. If the promise fails, a toast says why. */
  onClick?(event: MouseEvent<HTMLButtonElement>): unknown;
  /** For a button that is meant to be clicked quickly, such as "next". */
  repeatable?: boolean;
};

/** The props of a button that acts once, however often it is clicked. */
export function usePress({ onClick, repeatable, ...props }: PressProps): ComponentProps<"button"> {
  const [pending, setPending] = useState(false);
  return {
    // Unlike `disabled`, this leaves the focus where it is.
    "aria-disabled": pending || undefined,
    ...props,
    onClick(event): void {
      if (pending || (event.detail > 1 && !repeatable)) {
        event.preventDefault();
        return;
      }
      if (!repeatable) acted = event.nativeEvent;
      const work = onClick?.(event);
      if (!(work instanceof Promise)) return;
      setPending(true);
      void attempt(work).then(() => setPending(false));
    },
  };
}
