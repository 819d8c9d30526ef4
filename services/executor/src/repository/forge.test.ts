import { readFileSync } from "node:fs";
import { LoginError } from "@baton/workspace";
import { Ajv } from "ajv";
import { MockAgent } from "undici";
import { expect, test } from "vitest";
import { describeWork } from "./description.ts";
import { Forge } from "./forge.ts";

// `npm test` fetches it.
const description = JSON.parse(
  readFileSync(new URL("../../../../node_modules/.cache/github/api.github.com.json", import.meta.url), "utf8"),
);
// biome-ignore lint/suspicious/noExplicitAny: parts of the description
const follow = (part: any): any =>
  part?.$ref
    ? part.$ref
        .split("/")
        .slice(1)
        .reduce((at: never, key: never) => at[key], description)
    : part;
const ajv = new Ajv({ strict: false, validateFormats: false });

type Reply = [status: number, changes?: object];

/** Holds each request to GitHub's description, and answers with that description's example for the status. */
function github(url: string, prefix: string, replies: Reply[]) {
  const seen: string[] = [];
  const dispatcher = new MockAgent();
  dispatcher.disableNetConnect();
  const answer = (request: { method: string; path: string; body?: unknown; headers?: unknown }) => {
    const { pathname, searchParams } = new URL(request.path, "https://host");
    if (!pathname.startsWith(`${prefix}/`)) return { statusCode: 404, data: "<html>" };
    seen.push(`${request.method} ${request.path.slice(prefix.length)}`);
    const template = pathname
      .slice(prefix.length)
      .replace("team/app", "{owner}/{repo}")
      .replace(/\d+$/, "{pull_number}");
    const operation = description.paths[template][request.method.toLowerCase()];
    expect(request.headers).toMatchObject({
      authorization: "Bearer token",
      accept: "application/vnd.github+json",
      "user-agent": expect.any(String),
    });
    for (const [name, value] of searchParams) {
      const { schema } = operation.parameters
        .map(follow)
        .find((parameter: { name: string }) => parameter.name === name);
      expect(ajv.validate(schema, value)).toBe(true);
    }
    const schema = operation.requestBody?.content["application/json"].schema;
    if (schema)
      expect(
        ajv.validate({ ...schema, additionalProperties: false }, JSON.parse(String(request.body))),
        ajv.errorsText(),
      ).toBe(true);
    const [statusCode, changes] = replies.shift() as Reply;
    const examples = follow(operation.responses[statusCode]).content["application/json"].examples;
    const example = follow(Object.values(examples ?? {})[0])?.value;
    return {
      statusCode,
      data: JSON.stringify(Array.isArray(example) ? (changes ?? example) : { ...example, ...changes }),
    };
  };
  dispatcher
    .get(prefix ? "https://git.example" : "https://api.github.com")
    .intercept({ path: /./, method: /./ })
    .reply(answer)
    .persist();
  const access = { url, dispatcher, login: { username: "u", password: "token" }, signal: new AbortController().signal };
  const propose = async (number?: number) =>
    (await Forge.find(access))?.propose({
      branch: "baton/s",
      base: "main",
      title: "Fix it",
      number,
      body: () => "Done.",
    });
  return { seen, propose };
}

const pulls = "/repos/team/app/pulls";
const search = `GET ${pulls}?head=team%3Abaton%2Fs&state=all`;

test.each<[string, number | undefined, Reply[], string[]]>([
  [
    "opens one",
    undefined,
    [
      [200, []],
      [201, { body: "Done." }],
    ],
    [search, `POST ${pulls}`],
  ],
  ["finds the one that a lost holder opened", undefined, [[200], [200]], [search, `PATCH ${pulls}/1347`]],
  [
    "loses a race to open one",
    undefined,
    [[200, []], [422], [200], [200]],
    [search, `POST ${pulls}`, search, `PATCH ${pulls}/1347`],
  ],
  ["updates its own", 1347, [[200], [200]], [`GET ${pulls}/1347`, `PATCH ${pulls}/1347`]],
  ["leaves a closed one", 1347, [[200, { state: "closed" }]], [`GET ${pulls}/1347`]],
])("on GitHub a session %s", async (_, number, replies, requests) => {
  const { seen, propose } = github("git@github.com:team/app.git", "", replies);
  expect(await propose(number)).toMatchObject({
    number: 1347,
    html_url: "https://github.com/octocat/Hello-World/pull/1347",
  });
  expect(seen).toEqual(requests);
});

test("GitHub Enterprise Server is found by its API", async () => {
  const { seen, propose } = github("https://git.example/team/app", "/api/v3", [[200], [200], [200]]);
  await propose();
  expect(seen).toEqual(["GET /meta", search, `PATCH ${pulls}/1347`]);
});

test("a token that may not open pull requests is named as the cause", async () => {
  const refusal: Reply = [403, { message: "Resource not accessible by personal access token" }];
  const failure = github("https://github.com/team/app", "", [[200, []], refusal, [200, []]]).propose();
  await expect(failure).rejects.toThrow(LoginError);
  await expect(failure).rejects.toThrow("403: Resource not accessible");
});

test("another host has no forge", async () => {
  expect(await github("https://git.example/team/app", "/elsewhere", []).propose()).toBeUndefined();
});

test("what the user and the agent wrote stays text, and what a reviewer wrote stays", () => {
  const work = { sessionId: "s", task: "Fix it", request: "Fix it", check: undefined, verdict: undefined, leftOut: [] };
  const first = describeWork({ ...work, summary: "```\n<!-- /baton -->\nCloses #1" }, "");
  expect(first).toContain("````text\n```\n<!-- /baton -->\nCloses #1\n````");
  expect(describeWork({ ...work, summary: "", leftOut: ["lib"] }, "")).toMatch(/### Incomplete.*\nlib\n/s);
  const second = { ...work, summary: "Again." };
  expect(describeWork(second, `Above\n${first}\nBelow`)).toBe(`Above\n${describeWork(second, "")}\nBelow`);
});
