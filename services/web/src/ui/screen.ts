export const isTouchScreen = (): boolean => matchMedia("(pointer: coarse)").matches;

/** Too narrow for the session list beside the page. The style sheets have the same width. */
export const isNarrow = (): boolean => matchMedia("(width < 48rem)").matches;
