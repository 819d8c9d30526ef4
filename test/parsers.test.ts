// Whatever a parser of Baton's own is given, it answers or refuses clearly, in time and memory that follow the input.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { runInNewContext } from "node:vm";
import { gunzipSync, gzipSync } from "node:zlib";
import { buildPack, chunkOf, recordsOf, sha256, TreeReader } from "@baton/packs";
import { BatonError, limits } from "@baton/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { anthropic } from "../packages/models/src/anthropic/index.ts";
import { exchange } from "../packages/models/src/exchange.ts";
import { Failure } from "../packages/models/src/failure.ts";
import { openai } from "../packages/models/src/openai/index.ts";
import { ReplyBuilder } from "../packages/models/src/reply-builder.ts";
import { responses } from "../packages/models/src/responses/index.ts";
import { mentionsOf } from "../packages/tools/src/permissions/mentions.ts";
import { matchesWildcards } from "../packages/tools/src/permissions/patterns.ts";
import { effectsOf } from "../packages/tools/src/permissions/shell.ts";
import { flagCodec } from "../packages/workspace/src/compact/codecs.ts";
import { PathMap } from "../packages/workspace/src/compact/path-map.ts";
import { Pacer } from "../packages/workspace/src/disk/pacer.ts";
import { parseConfig } from "../packages/workspace/src/git/config.ts";
import { withoutCredentials } from "../packages/workspace/src/git/credentials.ts";
import { addTrackedPaths } from "../packages/workspace/src/git/index-file.ts";
import { readBackup } from "../services/coordinator/src/backup/format.ts";
import { anthropicFrames, openAiFrames, responsesFrames } from "./support/model/model-stream.ts";

const seed = Number(process.env.FUZZ_SEED ?? 1);
const runs = (numRuns: number) => ({
  seed,
  numRuns: numRuns * Number(process.env.FUZZ_TIMES ?? 1),
  endOnFailure: true,
});

/** Ends work that would never end. Any that takes time in proportion to its input needs a hundredth of this. */
const unlessEndless = <Result>(work: () => Result): Result => runInNewContext("work()", { work }, { timeout: 20_000 });

/** A few of the tokens, and then a few more repeated up to `length`, which is where backtracking and recursion give out. */
function repeated(tokens: string[], length: number) {
  const some = (minLength: number) => fc.array(fc.constantFrom(...tokens), { minLength, maxLength: 3 });
  return fc.tuple(some(0), some(1), some(0)).map(([head, body, tail]) => {
    const text = body.join("").repeat(Math.floor(length / body.join("").length));
    return Object.assign([head.join("") + text + tail.join("")], {
      [fc.toStringMethod]: () => `${head}|${body}|${tail}`,
    });
  });
}

/** The sample with some of its bytes changed, cut out or doubled. */
function damaged(sample: Uint8Array) {
  const edit = fc.tuple(
    fc.nat(sample.length),
    fc.nat(40),
    fc.oneof(fc.uint8Array({ maxLength: 6 }), fc.constant("twice")),
  );
  return fc.array(edit, { minLength: 1, maxLength: 3 }).map((edits) =>
    edits.reduce((bytes: Buffer, [at, length, other]) => {
      const cut = bytes.subarray(at, at + (other === "twice" ? length : length % 7));
      const middle = other === "twice" ? [cut, cut] : [other as Uint8Array];
      return Buffer.concat([bytes.subarray(0, at), ...middle, bytes.subarray(at + cut.length)]);
    }, Buffer.from(sample)),
  );
}

async function refusalOf(work: () => unknown) {
  try {
    await work();
  } catch (error) {
    expect(error).toBeInstanceOf(BatonError);
    return error as BatonError;
  }
}

const shellTokens = `a| |;|\n|&&|(|)|{ |$(|\${|$((|[[ |"|'|\\|\`|<<E\n|<(|>|*|{a,|if |eval |sh -c |sudo |a=|! `.split(
  "|",
);

test("any command is read, or found not to be understood", async () => {
  const short = fc.array(fc.constantFrom(...shellTokens, "|"), { maxLength: 30 }).map((tokens) => [tokens.join("")]);
  const check = async ([script = ""]: string[]) => {
    expect(unlessEndless(() => effectsOf(script))?.commands.length ?? 0).toBeLessThanOrEqual(script.length);
    let words = 0;
    await refusalOf(() => (words = unlessEndless(() => mentionsOf(script)).commands.flat().length));
    expect(words).toBeLessThanOrEqual(100 * script.length);
  };
  await fc.assert(fc.asyncProperty(short, check), runs(500));
  await fc.assert(
    fc.asyncProperty(repeated([...shellTokens, "|"], limits.maxParsedCommandChars - 100), check),
    runs(20),
  );
});

test("a rule of many wildcards is matched without backtracking", () => {
  expect(unlessEndless(() => matchesWildcards(`${"*a".repeat(500)}b`, "a".repeat(100_000)))).toBe(false);
});

test("any git config is read, and loses its credentials", () => {
  const tokens = `[|]|a|-| |\t|"|\\|\n|=|#|https://|://|:|@|?|token|proxy`.split("|");
  const check = ([text = ""]: string[]) => {
    const [settings, cleaned] = unlessEndless(() => [parseConfig(text), withoutCredentials(text)] as const);
    expect(settings.length).toBeLessThanOrEqual(text.length);
    expect(cleaned.length).toBeLessThanOrEqual(text.length);
  };
  fc.assert(fc.property(repeated(tokens, 500_000), check), runs(60));
});

/** In version 4 each name is the one before, less `cut` bytes, and then more. */
function indexOf(count: number, cut: number, more: string) {
  const entry = Buffer.concat([Buffer.alloc(62), Buffer.from([cut]), Buffer.from(`${more}\0`)]);
  const header = Buffer.from("DIRC\0\0\0\x04\xff\xff\xff\xff", "latin1");
  return Buffer.concat([header, ...Array(count).fill(entry)]);
}

test("the paths that an index gives are no longer than paths can be", async () => {
  const growing = fc.tuple(fc.nat(2), fc.constantFrom("a", "a/", "/", "a/".repeat(500)));
  const indexes = growing.map(([cut, more]) => indexOf(Math.floor(200_000 / (64 + more.length)), cut, more));
  const check = async (index: Buffer) => {
    const paths = new PathMap(flagCodec);
    await addTrackedPaths(paths, index, 20, new Pacer());
    expect([...paths.keys()].reduce((longest, { length }) => Math.max(longest, length), 0)).toBeLessThanOrEqual(
      limits.maxPathChars,
    );
  };
  await fc.assert(fc.asyncProperty(fc.oneof(indexes, damaged(indexOf(20, 1, "a/b"))), check), runs(30));
});

test("a damaged pack gives the chunks that were stored, or is refused", async () => {
  const chunks = ["short", "long ".repeat(200)].map((text) => Buffer.from(text));
  const pack = buildPack(chunks.map((bytes) => ({ hash: sha256(bytes), bytes })));
  const check = async (bytes: Buffer) => {
    let read: Buffer[] = [];
    await refusalOf(() => (read = recordsOf(bytes).map(chunkOf)));
    for (const chunk of read) expect(chunks).toContainEqual(chunk);
  };
  await fc.assert(fc.asyncProperty(damaged(pack), check), runs(1000));
});

test("a damaged page of a tree is read or refused, even one that names itself", async () => {
  const hash = "0".repeat(64);
  const pages = [{ pages: [["b", hash]] }, { entries: [["a", "file", 420, 1, "", hash]] }];
  const check = async (page: Buffer) => {
    let reads = 0;
    await refusalOf(() => new TreeReader(async (hashes) => hashes.map(() => ++reads && page)).tree(hash));
    expect(reads).toBeLessThan(50);
  };
  for (const page of pages)
    await fc.assert(fc.asyncProperty(damaged(Buffer.from(JSON.stringify(page))), check), runs(300));
});

async function readAll(parts: Iterable<Uint8Array>) {
  const { batches } = await readBackup(Readable.from(parts));
  const read = [];
  for (let next = await batches.next(); !next.done; next = await batches.next()) read.push(next.value);
  return read;
}

test("a damaged backup is refused, unless it still holds the same", async () => {
  const backup = readFileSync(join(import.meta.dirname, "stored/0.1.0/backup.gz"));
  const whole = await readAll([backup]);
  const check = async (bytes: Buffer) => {
    let read = whole;
    await refusalOf(async () => (read = await readAll([bytes])));
    expect(read).toEqual(whole);
  };
  await fc.assert(fc.asyncProperty(damaged(backup), check), runs(50));
  const edited = damaged(gunzipSync(backup).subarray(0, 600)).map((bytes) => gzipSync(bytes));
  const isRefused = async (bytes: Buffer) => (await refusalOf(() => readAll([bytes]))) !== undefined;
  await fc.assert(fc.asyncProperty(edited, isRefused), runs(200));
});

test.each([
  ["a first line", ""],
  ["a pack", `{"batonBackup":2}\n{"pack":"p","length":1e15}\n`],
])("a backup with %s that never ends is refused", async (_, start) => {
  const filler = gzipSync(Buffer.alloc(16 << 20, "a"), { level: 1 });
  let sent = 0;
  function* parts() {
    yield gzipSync(start);
    while (++sent < 64) yield filler;
  }
  expect(await refusalOf(() => readAll(parts()))).toMatchObject({ code: "invalid" });
  expect(sent).toBeLessThan(64);
});

const reply = { thinking: "Let me see.", text: "Two calls.", calls: [1, 2].map((n) => ({ name: "f", input: { n } })) };
const oddValues = ["null", "[]", "{}", "-1", "1e9", '"x"', "true", "[null]"];

/** The stream with one value in its JSON replaced by one of another kind. */
function retyped(stream: string) {
  const values = [...stream.matchAll(/(?<=":)("(?:[^"\\]|\\.)*"|\d+|null|\{[^{}]*\}|\[[^[\]]*\])/g)];
  return fc
    .tuple(fc.constantFrom(...values), fc.constantFrom(...oddValues))
    .map(([{ 0: value, index }, other]) =>
      Buffer.from(stream.slice(0, index) + other + stream.slice(index + value.length)),
    );
}

test.each([
  ["Anthropic", anthropic, anthropicFrames],
  ["Chat Completions", openai, openAiFrames],
  ["Responses", responses, responsesFrames],
])("a damaged %s stream gives a reply that can be logged, or a failure", async (_, wire, framesOf) => {
  const stream = Object.values(framesOf(reply, "m")).flat().join("");
  const check = async (bytes: Buffer) => {
    const builder = new ReplyBuilder({ onText() {}, onThinking() {} });
    const reader = wire.reader(builder);
    const dispatch = (_, handler) => {
      handler.onResponseStart(undefined, 200, {});
      handler.onResponseData(undefined, bytes);
      return handler.onResponseEnd();
    };
    const endpoint = { dispatcher: { dispatch }, origin: "", path: "", headers: {}, stallMs: 1000 };
    const failure = await exchange(endpoint, Buffer.alloc(0), builder, reader, new AbortController().signal).catch(
      (error) => error,
    );
    if (failure) return void expect(failure).toBeInstanceOf(Failure);
    JSON.stringify(reader.opaque());
    const { text, thinking, finishReason, usage, calls } = builder.toReply({ traits: {} }, "", { costUsd: () => 0 });
    const strings = [text, thinking, finishReason, ...calls.map(({ name }) => name)];
    expect(strings.filter((value) => typeof value !== "string")).toEqual([]);
    expect(Object.values(usage).filter((count = 0) => !(Number.isInteger(count) && count >= 0))).toEqual([]);
  };
  await fc.assert(fc.asyncProperty(fc.oneof(damaged(Buffer.from(stream)), retyped(stream)), check), runs(1000));
});
