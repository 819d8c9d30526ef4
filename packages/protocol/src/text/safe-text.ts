// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject

const colours = /\x1b\[[\d;:]*m/g;
/** Control codes but tab and line feed, and the marks that reorder text. */
const unsafe = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const controlPictures = 0x2400;

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

function pictured(character: string): string {
  return character < " " ? String.fromCharCode(controlPictures + character.charCodeAt(0)) : escaped(character);
}

/**
 * Text from a user, model or tool, made harmless to a terminal and to a reader. Colours are dropped and every other code is shown:
 * dropping whole sequences would let a command hide a part of itself from the person who approves it.
 */
export function safeText(text: string): string {
  return text.replace(colours, "").replaceAll("\r\n", "\n").replace(unsafe, pictured);
}

/** The same on one line, cut after `maxChars` characters. */
export function safeLine(text: string, maxChars = Number.POSITIVE_INFINITY): string {
  const characters = [...safeText(text.slice(0, maxChars * 8).replace(/\s+/g, " ")).trim()];
  return characters.length > maxChars ? `${characters.slice(0, maxChars - 1).join("")}…` : characters.join("");
}

/** JSON that parses to the same value, and in which no control code is left for a terminal to act on. */
export function safeJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent).replace(unsafe, escaped);
}
