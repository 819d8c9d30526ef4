import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { projectRoot } from "../../support/baton.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { type CollectedSpan, type Collector, startCollector } from "../../support/servers/collector.ts";
import { bash, begin, runTurn, write } from "../../support/sessions.ts";

const dashboards = join(projectRoot, "deploy/dashboards");
const promtool = (args: string[], input = "") =>
  spawnSync("promtool", args, { cwd: dashboards, input, encoding: "utf8" });
const get = (url: string, token?: string) => fetch(url, { headers: token ? { authorization: `Bearer ${token}` } : {} });
const logOf = (cluster: Cluster, name: string) =>
  [...cluster.process(name).output.matchAll(/^\{.*\}$/gm)].map(([line]) => JSON.parse(line));

/** Each span as the names from the top of the trace down to it. A parent that never arrived shows as its id. */
function pathsOf(spans: CollectedSpan[]) {
  const pathOf = ({ name, parentSpanId }: CollectedSpan): string => {
    const parent = spans.find(({ spanId }) => spanId === parentSpanId);
    return parentSpanId ? `${parent ? pathOf(parent) : parentSpanId} > ${name}` : name;
  };
  return spans.map((span) => `${pathOf(span)} @ ${span.resource["baton.node"] ?? span.resource["service.name"]}`);
}

describe("with a collector", () => {
  let collector: Collector;
  let cluster: Cluster;
  const coordinators = ["coordinator", "coordinator-2"];
  beforeAll(async () => {
    collector = await startCollector();
    const env = {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_EXPORTER_OTLP_METRICS_PROTOCOL: "http/protobuf",
      OTEL_EXPORTER_OTLP_HEADERS: "authorization=Basic%20abc",
      OTEL_RESOURCE_ATTRIBUTES: "deployment.environment.name=test",
      OTEL_BSP_SCHEDULE_DELAY: "20",
      OTEL_METRIC_EXPORT_INTERVAL: "2000",
    };
    cluster = await startCluster({ nodes: { a: [], b: [] }, coordinators: 2, env });
  });
  afterAll(async () => {
    await cluster.stop();
    collector.close();
  });

  /** The last span of a turn to be sent is its own. */
  const traceOf = (sessionId: string, wanted = "invoke_agent baton") =>
    eventually(() => {
      const spans = [...new Map(collector.spans().map((span) => [span.spanId, span])).values()];
      const last = spans.find(
        ({ name, attributes }) => name === wanted && attributes["gen_ai.conversation.id"] === sessionId,
      );
      return last && spans.filter(({ traceId }) => traceId === last.traceId);
    }, 30_000);
  const scrape = (url: string) => get(`${url}/metrics`, cluster.token).then((response) => response.text());
  const valuesOf = async (series: string) =>
    (await Promise.all(cluster.urls.map(scrape))).map((text) =>
      Number(
        text
          .split("\n")
          .find((line) => line.startsWith(`${series} `))
          ?.slice(series.length) ?? 0,
      ),
    );
  const totalOf = async (series: string) => (await valuesOf(series)).reduce((sum, value) => sum + value);

  test("one trace runs from the caller through `baton run` to models, tools, checkpoints and a subagent, with no content", async () => {
    const ofParent = steps(
      { calls: [write("private.txt", "private words")] },
      { calls: [{ name: "spawn_subagent", input: { prompt: "private errand", node: "b" } }] },
      "private answer",
    );
    cluster.model.script = (request) => (request.prompt === "private errand" ? "private report" : ofParent(request));
    const [traceId, spanId] = [16, 8].map((bytes) => randomBytes(bytes).toString("hex"));
    const { code, stdout } = await cluster.baton(
      ["run", "--json", "--permissions", "full", "--prefer-node", "a", "private prompt"],
      {
        env: { TRACEPARENT: `00-${traceId}-${spanId}-01` },
      },
    );
    expect(code).toBe(0);

    const { sessionId } = JSON.parse(stdout.split("\n")[0] as string);
    await eventually(() => collector.spans().some(({ name }) => name === "invoke_agent subagent"));
    const spans = await traceOf(sessionId);
    const turn = `${spanId} > baton run > invoke_agent baton`;
    expect(pathsOf(spans)).toEqual(
      expect.arrayContaining([
        `${spanId} > baton run @ baton-cli`,
        `${turn} @ baton-coordinator`,
        `${turn} > placement @ baton-coordinator`,
        `${turn} > assignment @ a`,
        `${turn} > execute_tool write_file @ a`,
        `${turn} > checkpoint @ a`,
        `${turn} > execute_tool spawn_subagent > invoke_agent subagent > chat test @ b`,
      ]),
    );
    const chats = spans.filter(({ name }) => name === "chat test");
    expect(chats).toHaveLength(4);
    expect(chats[0]).toMatchObject({
      traceId,
      kind: 3,
      resource: { "service.name": "baton-executor", "service.instance.id": "a", "deployment.environment.name": "test" },
      attributes: {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "scripted",
        "gen_ai.request.model": "test",
      },
    });
    const { usage } = await cluster.client.api.sessions.get({ sessionId });
    expect(chats.reduce((sum, chat) => sum + Number(chat.attributes["gen_ai.usage.input_tokens"]), 0)).toBe(
      usage?.inputTokens,
    );
    expect(collector.requests.filter(({ body }) => body.includes("private"))).toEqual([]);
    expect(new Set(collector.requests.map(({ authorization }) => authorization))).toEqual(new Set(["Basic abc"]));
  });

  test("a running turn can be seen, and its failover leaves one whole trace, which the logs name", async () => {
    cluster.model.script = steps({ calls: [write("kept", "x")] }, { calls: [bash("echo started; sleep 60")] }, "Done.");
    const window = await begin(cluster.client, "go", { placement: { preferNode: "a" } });
    await window.prints("started");

    // While the command runs, what has ended is already there, and the command shows as the session's call.
    const early = await traceOf(window.id, "execute_tool write_file");
    expect(early.map(({ name }) => name)).not.toContain("invoke_agent baton");
    expect((await cluster.baton(["session", "list", "--state", "running"])).stdout).toMatch(
      /^ID .* CALL +TITLE\n\w+ +running .* bash echo started.* \([\d.]+m?s\) +go\n$/,
    );
    const oldest = await valuesOf('baton_oldest_call_seconds{kind="tool"}');
    expect(Math.min(...oldest)).toBeGreaterThan(0);
    const { spans: drawn } = JSON.parse((await cluster.baton(["trace", window.id, "--json"])).stdout);
    expect(drawn.at(-1)).toMatchObject({ kind: "tool", outcome: "open" });
    expect(drawn.at(-1).durationMs).toBeGreaterThan(Math.min(...oldest) * 1000);
    const killedAtMs = Date.now();
    await cluster.kill("a");
    await window.seen("done");

    const spans = await traceOf(window.id);
    expect(pathsOf(spans).filter((path) => !path.startsWith("invoke_agent baton"))).toEqual([]);
    expect(pathsOf(spans)).toEqual(
      expect.arrayContaining(
        ["chat test @ a", "execute_tool bash @ a", "failover @ baton-coordinator", "restore @ b", "chat test @ b"].map(
          (path) => `invoke_agent baton > ${path}`,
        ),
      ),
    );
    const [command, failover] = ["execute_tool bash", "failover"].map((name) =>
      spans.find((span) => span.name === name),
    );
    expect(command?.attributes["error.type"]).toBe("unknown");
    expect(Number(command?.endTimeUnixNano) / 1e6).toBeGreaterThanOrEqual(killedAtMs);
    expect(Number(failover?.startTimeUnixNano) / 1e6).toBeCloseTo(Number(command?.endTimeUnixNano) / 1e6, 0);
    const lines = coordinators
      .flatMap((name) => logOf(cluster, name))
      .filter(({ sessionId }) => sessionId === window.id);
    const traceId = spans[0]?.traceId;
    expect(lines.toSorted((a, b) => a.time - b.time)).toMatchObject([
      { msg: "A turn has failed over", traceId, from: "a", node: "b" },
      { msg: "A turn has ended", traceId, reason: "completed" },
    ]);
    expect(await totalOf("baton_failovers_total")).toBe(1);
  });

  test("counters add up over coordinators, and each reports the whole cluster's gauges", async () => {
    const series = [
      'baton_turns_total{reason="completed"}',
      "baton_placement_duration_seconds_count",
      'gen_ai_client_token_usage_sum{gen_ai_operation_name="chat",gen_ai_provider_name="scripted",gen_ai_request_model="test",gen_ai_token_type="output"}',
    ];
    const before = await Promise.all(series.map(totalOf));
    cluster.model.script = steps({ calls: [write("f", "x")] }, "Done.");
    const [{ sessionId } = { sessionId: "" }] = await runTurn(cluster.client, "go");
    const { usage } = await cluster.client.api.sessions.get({ sessionId });
    const after = await Promise.all(series.map(totalOf));
    expect(after.map((value, index) => value - Number(before[index]))).toEqual([1, 1, usage?.outputTokens]);

    await (await begin(cluster.client, "go", { placement: { labels: { gpu: "yes" } } })).becomes("waiting");
    expect(await valuesOf('baton_sessions{state="waiting"}')).toEqual([1, 1]);
    expect(await valuesOf('baton_slots{state="used"}')).toEqual([0, 0]);
    expect(await valuesOf("baton_server_slots_wanted")).toEqual([1, 1]);
  });

  test("promtool takes the metrics and the alert rules, and the rules and dashboard name only metrics that exist", async () => {
    const scraped = await Promise.all(cluster.urls.map(scrape));
    expect(promtool(["check", "metrics"], scraped[0])).toMatchObject({ status: 0, stderr: "" });
    expect(promtool(["check", "rules", "alerts.yaml"])).toMatchObject({ status: 0 });
    expect(promtool(["test", "rules", "alerts.test.yaml"])).toMatchObject({ status: 0 });
    const used = ["alerts.yaml", "grafana.json"].flatMap(
      (file) => readFileSync(join(dashboards, file), "utf8").match(/\b(baton|gen_ai_client|process)_\w+/g) ?? [],
    );
    expect(used.length).toBeGreaterThan(20);
    expect(used.filter((name) => !new RegExp(`^${name}[ {]`, "m").test(scraped.join("\n")))).toEqual([]);
  });

  test("coordinators and nodes push metrics as protobuf", async () => {
    const pushed = (...words: string[]) =>
      collector.requests.find(({ path, body }) => path === "/v1/metrics" && words.every((word) => body.includes(word)));
    expect(await eventually(() => pushed("baton-coordinator", "baton.turns"))).toMatchObject({
      type: "application/x-protobuf",
    });
    await eventually(() => pushed("baton-executor", "process.memory.usage"));
  });

  test("a node sends its metrics by gRPC too", async () => {
    const grpc = await startCollector("grpc");
    onTestFinished(() => grpc.close());
    const env = { OTEL_EXPORTER_OTLP_ENDPOINT: grpc.url, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" };
    await cluster.join("pusher", [], {
      env: { ...env, OTEL_EXPORTER_OTLP_METRICS_PROTOCOL: "grpc", OTEL_METRIC_EXPORT_INTERVAL: "500" },
    });
    expect(await eventually(() => grpc.requests[0])).toMatchObject({
      path: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
      authorization: "Basic abc",
    });
    await cluster.terminate("pusher");
  });

  test("a viewer may scrape, and nobody without a token", async () => {
    const { stdout } = await cluster.baton(["token", "create", "prometheus", "--role", "viewer", "--json"]);
    expect((await get(`${cluster.url}/metrics`, JSON.parse(stdout).token)).status).toBe(200);
    expect((await get(`${cluster.url}/metrics`)).status).toBe(401);
  });

  test("no span is lost while the collector fails and every coordinator is killed, and a command's spans nest", async () => {
    collector.state.status = 500;
    cluster.model.script = steps({ calls: [bash("echo $TRACEPARENT")] }, "Done.");
    const events = await runTurn(cluster.client, "go", { settings: { permissions: "full" } });
    for (const name of coordinators) await cluster.kill(name);
    collector.state.status = 200;
    await Promise.all(coordinators.map((name) => cluster.restart(name)));

    const spans = await traceOf(events[0]?.sessionId as string);
    expect(spans.filter(({ name }) => name === "chat test")).toHaveLength(2);
    const { traceId, spanId } = spans.find(({ name }) => name === "execute_tool bash") ?? {};
    expect(events.find((event) => event.type === "tool_result")?.output.trim()).toBe(`00-${traceId}-${spanId}-01`);
  });

  test("a coordinator that is cut off is alive but not ready", async () => {
    const probe = async (path: string) => {
      const response = await get(`${cluster.urls[1]}${path}`);
      return `${response.status} ${await response.text()}`;
    };
    expect(await probe("/readyz")).toBe("200 ok\n");
    await cluster.cutOff("coordinator-2");
    await eventually(async () => (await probe("/readyz")) === "503 not ready\n");
    expect(await probe("/healthz")).toBe("200 ok\n");
    await cluster.heal("coordinator-2");
    await eventually(async () => (await probe("/readyz")) === "200 ok\n");
  });

  test("a collector that never answers holds up neither a turn nor the end of a process", async () => {
    collector.state.hangs = true;
    cluster.model.script = () => "Done.";
    // Longer than the test may take.
    const env = { OTEL_EXPORTER_OTLP_TIMEOUT: "600000", OTEL_BSP_EXPORT_TIMEOUT: "600000" };
    const run = await cluster.baton(["run", "go"], { env });
    expect(run).toMatchObject({
      code: 0,
      stdout: "Done.\n",
      stderr: expect.stringContaining("Telemetry could not be sent"),
    });
    await cluster.terminate("coordinator");
    expect((await cluster.process("coordinator").result).code).toBe(0);
  });
});

test("without the variables no part of the SDK is loaded, and a caller's trace still reaches the log", async () => {
  const cluster = await startCluster({ script: () => "Done.", env: { NODE_DEBUG: "esm" } });
  onTestFinished(() => cluster.stop());
  const traceId = randomBytes(16).toString("hex");
  const run = await cluster.baton(["run", "go"], { env: { TRACEPARENT: `00-${traceId}-00f067aa0ba902b7-01` } });
  expect(run.code).toBe(0);
  await cluster.process("coordinator").waitFor(new RegExp(`"traceId":"${traceId}".*"A turn has ended"`));

  const loaded = new Set((run.stderr + cluster.process("coordinator").output).match(/(?<=\/)dist\/[\w-]+\.js/g));
  expect(loaded).toContain("dist/main.js");
  const hasSdk = (file: string) =>
    readFileSync(join(projectRoot, file), "utf8").includes("node_modules/@opentelemetry/");
  expect([...loaded].filter(hasSdk)).toEqual([]);
  const metrics = await get(`${cluster.url}/metrics`, cluster.token);
  expect([metrics.status, await metrics.text()]).toEqual([
    404,
    expect.stringContaining("OTEL_METRICS_EXPORTER=prometheus"),
  ]);
});
