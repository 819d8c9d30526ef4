import { type RefObject, useCallback, useEffect, useLayoutEffect, useRef, useState } from "react";

const atBottomPx = 12;
const awayPx = 60;

interface Follow {
  scroller: RefObject<HTMLDivElement | null>;
  /** There is content below the view, and the view is not following it. */
  away: boolean;
  resume(): void;
}

/**
 * Keeps the end of a growing scroller in view, until the reader scrolls up, selects text or opens a row. When `start`
 * changes, rows were added above, and what is being read stays put.
 */
export function useFollow(start: number): Follow {
  const scroller = useRef<HTMLDivElement>(null);
  const view = useRef({ following: true, top: 0, heightBelowTop: 0 }).current;
  const [away, setAway] = useState(false);

  const measure = useCallback(() => {
    if (!scroller.current) return;
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    Object.assign(view, { top: scrollTop, heightBelowTop: scrollHeight - scrollTop });
    setAway(!view.following && scrollHeight - scrollTop - clientHeight > awayPx);
  }, [view]);

  const settle = useCallback(() => {
    if (view.following) scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
    measure();
  }, [view, measure]);

  const resume = useCallback(() => {
    view.following = true;
    settle();
  }, [view, settle]);

  useLayoutEffect(() => {
    const element = scroller.current;
    if (element && start > 0)
      element.scrollTop = view.following ? element.scrollHeight : element.scrollHeight - view.heightBelowTop;
  }, [start, view]);

  useEffect(() => {
    const element = scroller.current;
    if (!element) return;
    const listening = new AbortController();
    const { signal } = listening;
    const atBottom = (): boolean => element.scrollHeight - element.scrollTop - element.clientHeight <= atBottomPx;
    const selecting = (): boolean =>
      getSelection()?.type === "Range" && element.contains(getSelection()?.anchorNode ?? null);
    const scrolled = (): void => {
      if (element.scrollTop < view.top && !atBottom()) view.following = false;
      if (element.scrollTop > view.top && atBottom()) view.following = true;
      measure();
    };
    const selected = (): void => {
      view.following = !selecting() && (view.following || atBottom());
    };
    const clicked = ({ target }: Event): void => {
      if (!(target as Element).closest("[aria-expanded]")) return;
      view.following = false;
      // After the row has resized, following resumes if the end is still in view.
      requestAnimationFrame(selected);
    };
    element.addEventListener("scroll", scrolled, { signal, passive: true });
    element.addEventListener("click", clicked, { signal });
    document.addEventListener("selectionchange", selected, { signal });
    const observer = new ResizeObserver(settle);
    for (const observed of [element, ...element.children]) observer.observe(observed);
    return (): void => {
      listening.abort();
      observer.disconnect();
    };
  }, [view, measure, settle]);

  return { scroller, away, resume };
}
