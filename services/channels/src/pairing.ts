/** The pairing code in a message, however a phone's keyboard has typed it. A Telegram link sends "/start CODE". */
export function codeIn(text: string): string | undefined {
  const typed = text.slice(0, 100).normalize("NFKC").trim().toUpperCase();
  const [, first, second] = /^(?:\/(?:START|PAIR)\s+)?([A-Z\d]{4})[\s\p{Pd}]*([A-Z\d]{4})$/u.exec(typed) ?? [];
  return first && `${first}-${second}`;
}
