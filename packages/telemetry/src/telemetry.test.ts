import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { startCollector } from "../../../test/support/servers/collector.ts";
import { startTelemetry } from "./telemetry.ts";

afterEach(() => vi.unstubAllEnvs());

async function warningsWith(env: Record<string, string>, answer = "") {
  const collector = await startCollector();
  onTestFinished(collector.close);
  collector.state.answer = answer;
  const sending = {
    EXPORTER_OTLP_ENDPOINT: collector.url,
    EXPORTER_OTLP_PROTOCOL: "http/json",
    BSP_SCHEDULE_DELAY: "1",
  };
  for (const [name, value] of Object.entries({ ...sending, ...env })) vi.stubEnv(`OTEL_${name}`, value);
  const warnings: string[] = [];
  const telemetry = await startTelemetry({ role: "cli", instance: "one" }, (message) => warnings.push(message));
  await telemetry?.traces?.startCommand("baton run", undefined).end(0);
  await telemetry?.traces?.stop();
  return warnings;
}

test("a collector that takes everything causes no warning", async () => expect(await warningsWith({})).toEqual([]));

test("each variable that the SDK can't use is reported once", async () => {
  const env = { TRACES_SAMPLER: "ratio", EXPORTER_OTLP_TIMEOUT: "5s", EXPORTER_OTLP_CERTIFICATE: "missing.pem" };
  const words = [/OTEL_EXPORTER_OTLP_TIMEOUT/, /root certificate/, /OTEL_TRACES_SAMPLER/];
  expect(await warningsWith(env)).toEqual(words.map((pattern) => expect.stringMatching(pattern)));
});

test("spans that the collector rejects in a 200 are reported", async () => {
  const answer = JSON.stringify({ partialSuccess: { rejectedSpans: 1, errorMessage: "Over quota" } });
  expect(await warningsWith({}, answer)).toEqual([expect.stringContaining("Over quota")]);
});
