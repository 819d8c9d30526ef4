import type { Client } from "@baton/client";
import { BatonError, type Session } from "@baton/protocol";
import stringWidth from "fast-string-width";
import { ago } from "../client/output/time.ts";
import { bufferOf, edit } from "./editor.ts";
import { readKeys } from "./terminal/keys.ts";
import { Screen } from "./terminal/screen.ts";
import { inputFrame } from "./view/input.ts";
import { placeOf } from "./view/panels.ts";
import { accent, around, oneLine, pad, pointer, style } from "./view/text.ts";

const shownRows = 12;

function rowOf(session: Session, isHere: boolean, width: number): string {
  const { title, pinned, state, updatedAtMs } = session;
  const when = state === "idle" ? ago(updatedAtMs) : state.replace("_", " ");
  const facts = width < 60 ? when : `${pad(when, 11)} ${pad(oneLine(placeOf(session), 16), 16)}`;
  const room = Math.min(width - stringWidth(facts) - 4, 62);
  const name = pad(oneLine(`${pinned ? "★ " : ""}${title || "(untitled)"}`, room), room);
  return `${pointer(isHere)}${isHere ? accent(name) : name}  ${style.dim(facts.trimEnd())}`;
}

export const noSessions = (): BatonError =>
  new BatonError("not_found", "There are no sessions yet. `baton` starts one.");

/** Lets the user search the registry. Undefined if they choose none. */
export async function pickSession(client: Client): Promise<Session | undefined> {
  const screen = new Screen(process.stdout);
  let { sessions } = await client.api.sessions.list({});
  if (sessions.length === 0) throw noSessions();
  let buffer = bufferOf("");
  let index = 0;
  let searching: Promise<void> = Promise.resolve();

  const draw = (): void => {
    const { columns, rows } = screen.size;
    const input = inputFrame(buffer, "Type to search", { columns, rows: 1 });
    const found = around(sessions, index, Math.max(1, Math.min(shownRows, rows - 4)));
    const match = sessions[index]?.match;
    const lines = [
      style.bold("Resume a session"),
      ...input.lines,
      ...found.map((session) => rowOf(session, session === sessions[index], columns)),
      ...(match ? [style.dim(`  ${oneLine(match.text, columns - 2)}`)] : []),
      style.dim(found.length > 0 ? "  ↑↓, then Enter · Esc cancels" : "  Nothing matches · Esc cancels"),
    ];
    screen.draw([], { lines, cursor: { ...input.cursor, row: 1 } });
  };
  const search = async (text: string): Promise<void> => {
    if (text !== buffer.text) return;
    ({ sessions } = await client.api.sessions.list({ search: text.trim() }));
    index = 0;
    draw();
  };

  let stopKeys = (): void => {};
  const picked = new Promise<Session | undefined>((resolve, reject) => {
    // Each step waits for the search before it, so Enter takes a result of all that was typed.
    const next = (step: () => unknown): void => {
      searching = searching.then(async () => void (await step())).catch(reject);
    };
    stopKeys = readKeys((key) => {
      const { text } = buffer;
      if (["escape", "ctrl+c", "ctrl+d"].includes(key.name)) resolve(undefined);
      else if (key.name === "enter") next(() => sessions[index] && resolve(sessions[index]));
      else if (key.name === "up") index = Math.max(index - 1, 0);
      else if (key.name === "down") index = Math.min(index + 1, sessions.length - 1);
      else buffer = edit(buffer, key);
      const typed = buffer.text;
      if (typed !== text) next(() => search(typed));
      draw();
    });
  });
  process.stdout.on("resize", draw);
  draw();
  return picked.finally(async () => {
    await searching;
    stopKeys();
    process.stdout.off("resize", draw);
    screen.release();
  });
}
