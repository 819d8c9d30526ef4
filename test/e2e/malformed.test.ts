import { type Endpoint, endpoints, errorCodeTrailer, errorStatuses, limits, routes } from "@baton/protocol";
import { Client, credentials, Metadata, type ServiceError } from "@grpc/grpc-js";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, startCluster } from "../support/cluster.ts";

let cluster: Cluster;
let grpc: Client;

beforeAll(async () => {
  cluster = await startCluster({ localNode: false });
  grpc = new Client(new URL(cluster.url).host, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
});
afterAll(async () => {
  grpc?.close();
  await cluster?.stop();
});

/** Each gives "ok" or the error's code. A stream may say nothing for long, so it is left once it is under way. */
async function overHttp({ service, key }: Endpoint, body: string | Uint8Array) {
  const headers = { authorization: `Bearer ${cluster.token}` };
  const response = await fetch(cluster.url + routes.api(service, key), { method: "POST", headers, body });
  if (!response.ok) return ((await response.json()) as { code: string }).code;
  await response.body?.cancel();
  return "ok";
}

function overGrpc({ grpcPath }: Endpoint, bytes: Uint8Array) {
  const metadata = new Metadata();
  metadata.set("authorization", `Bearer ${cluster.token}`);
  const same = (buffer: Buffer) => buffer;
  const call = grpc.makeServerStreamRequest(grpcPath, same, same, Buffer.from(bytes), metadata);
  return new Promise<string>((resolve) => {
    call.on("data", () => resolve("ok"));
    call.on("error", (error: ServiceError) => resolve(String(error.metadata.get(errorCodeTrailer)[0] ?? error)));
  }).finally(() => call.cancel());
}

type Path = string[];

/** The paths of a request's fields but its enums, found by offering the generated reader an object that notes what it is asked for. */
function fieldsOf({ requestType }: Endpoint) {
  const paths = new Map<string, Path>();
  for (const hidden = new Set<string>(), known = { size: -1 }; known.size < paths.size; ) {
    known.size = paths.size;
    const spy = (path: Path): object =>
      new Proxy([], {
        get(_, name) {
          if (name === "map") return (read: (item: object) => unknown) => [read(spy([...path, "0"]))];
          if (typeof name === "symbol") return () => "0";
          const field = [...path, name];
          if (name.includes("_") || hidden.has(field.join()) || /mode$|role|origin|kind|decision/i.test(name))
            return undefined;
          paths.set(field.join(), field);
          return spy(field);
        },
      });
    requestType.fromJSON(spy([]));
    // Only the first case of a oneof is read, so each must be hidden to see the next.
    for (const [key, path] of paths) if (path.length === 2 && path[0] === "action") hidden.add(key);
  }
  return [...paths.values()];
}

function withField(base: unknown, [name, ...rest]: Path, value: unknown): unknown {
  if (name === undefined) return value;
  const inner = withField((base as Record<string, unknown> | undefined)?.[name], rest, value);
  return name === "0" ? [inner] : { ...(base as object), [name]: inner };
}

const awkward = ["a\0b", "\ud800", "x".repeat(9000), -1, 2 ** 32 - 1, 1e308, { "\0": "\0" }];
const answers = ["ok", ...Object.keys(errorStatuses).filter((code) => !["internal", "unavailable"].includes(code))];

const named = endpoints.map((endpoint) => [endpoint.grpcPath, endpoint] as const);

test.for(named)("%s takes malformed requests without failing itself", async ([, endpoint]) => {
  const { api } = cluster.client;
  const { id: sessionId } = await api.sessions.create({});
  const login = { platform: "telegram", account: "bot", token: "1:a", apiUrl: "http://127.0.0.1:1" };
  const fields = fieldsOf(endpoint);
  const sound = Object.entries({ sessionId, text: "Hello", name: "name", login, dryRun: true, untilIdle: true });
  const base = Object.fromEntries(sound.filter(([name]) => fields.some(([field]) => field === name)));
  const failures: string[] = [];
  for (const path of fields) {
    const outcomes = awkward.map(async (value) => {
      const answer = await overHttp(endpoint, JSON.stringify(withField(base, path, value)));
      if (!answers.includes(answer))
        failures.push(`${path.join(".")} = ${JSON.stringify(value).slice(0, 20)}: ${answer}`);
    });
    await Promise.all(outcomes);
  }
  expect(failures).toEqual([]);

  const deep = `{"${fields[0]?.[0]}":${"[".repeat(20_000)}${"]".repeat(20_000)}}`;
  expect(await overHttp(endpoint, deep)).toBe("invalid");
  const property = fc.asyncProperty(fc.uint8Array({ minLength: 1 }), fc.json(), async (bytes, json) => {
    const all = [overGrpc(endpoint, bytes), overHttp(endpoint, bytes), overHttp(endpoint, json)];
    for (const answer of await Promise.all(all)) expect(answers).toContain(answer);
  });
  await fc.assert(property, { numRuns: 5 });
});

test("a request of very many tiny parts, or a large one to a call that takes little, is refused unread", async () => {
  const endpoint = (key: string) => endpoints.find((each) => each.key === key) as Endpoint;
  const emptyAttachments = Buffer.alloc(limits.maxRequestParts * 4, Buffer.from([0x1a, 0]));
  expect(await overGrpc(endpoint("send"), emptyAttachments)).toBe("too_large");
  expect(await overHttp(endpoint("send"), `{"attachments":[${"{},".repeat(limits.maxRequestParts)}{}]}`)).toBe(
    "too_large",
  );
  expect(await overGrpc(endpoint("get"), Buffer.alloc(limits.maxSmallRequestBytes + 1))).toBe("too_large");

  const { id: sessionId } = await cluster.client.api.sessions.create({});
  const text = '\\",{['.repeat(limits.maxRequestParts);
  expect(await overHttp(endpoint("send"), JSON.stringify({ sessionId, text }))).toBe("ok");
});

test("an error that cuts a character in half still reaches a gRPC client", async () => {
  const asked = cluster.client.api.sessions.get({ sessionId: `x${"🙂".repeat(30)}` });
  await expect(asked).rejects.toMatchObject({ code: "not_found" });
});
