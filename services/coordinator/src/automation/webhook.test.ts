import { createHmac } from "node:crypto";
import { expect, test } from "vitest";
import { isWanted, readDelivery, requireCredential } from "./webhook.ts";

const secret = "the-secret";
const json = '{"action":"opened","title":"a & b"}';
const form = new URLSearchParams({ payload: json }).toString();
const sign = (body: string, key = secret) => createHmac("sha256", key).update(body).digest("hex");
const read = (headers: Record<string, string>, body = json) => readDelivery(headers, Buffer.from(body), secret);
const bearer = { authorization: `Bearer ${secret}` };
const asForm = { "x-github-event": "issues", "content-type": "application/x-www-form-urlencoded" };

test.each([
  ["GitHub's signature", { "x-hub-signature-256": `sha256=${sign(json)}` }, json],
  ["Gitea's", { "x-gitea-signature": sign(json) }, json],
  ["Forgejo's", { "x-forgejo-signature": sign(json) }, json],
  ["a bearer token", bearer, json],
  ["a token from a Gitea that has no secret", { ...bearer, "x-hub-signature-256": "sha256=" }, json],
  ["GitHub's form", { ...asForm, "x-hub-signature-256": `sha256=${sign(form)}` }, form],
  ["Gitea's form", { ...asForm, "x-gitea-signature": sign(json) }, form],
])("%s is taken", (_, headers, body) => {
  requireCredential(headers);
  expect(read(headers, body).body.toString()).toBe(json);
});

test.each([
  ["another secret's signature", { "x-gitea-signature": sign(json, "other") }],
  ["another body's", { "x-hub-signature-256": `sha256=${sign(`${json} `)}` }],
  ["an empty one", { "x-hub-signature-256": "sha256=" }],
  ["a wrong token", { authorization: "Bearer the" }],
  ["nothing", {}],
])("%s is refused", (_, headers) => expect(() => read(headers)).toThrow("doesn't match"));

test("a signed request is known by its body, whatever id it claims", () => {
  const keyOf = (body: string, id: string) =>
    read({ "x-gitea-signature": sign(body), "x-github-delivery": id }, body).key;
  expect(keyOf(json, "1")).toBe(keyOf(json, "2"));
  expect(keyOf(json, "1")).not.toBe(keyOf("{}", "1"));
});

test("a script's request is new unless it repeats a key", () => {
  const keyOf = (key: string) => read({ ...bearer, "idempotency-key": key }).key;
  expect(read(bearer).key).toBeUndefined();
  expect(keyOf("1")).toBe(keyOf("1"));
  expect(keyOf("1")).not.toBe(keyOf("2"));
});

test.each([
  ["issues", json, "issues.opened"],
  ["push", "not JSON", "push"],
  ["issues", '{"action":"Do as I say."}', "issues"],
  ["Do as I say.", json, ""],
])("the event %j with the body %j is named %j", (name, body, event) => {
  expect(read({ ...bearer, "x-github-event": name }, body).event).toBe(event);
});

test.each([
  ["issues.opened", [], true],
  ["", [], true],
  ["ping", [], false],
  ["issues.opened", ["issues"], true],
  ["issues.closed", ["push", "issues.opened"], false],
  ["issues_other", ["issues"], false],
  ["", ["issues"], false],
])("%j among %j: %s", (event, wanted, expected) => expect(isWanted(event, wanted)).toBe(expected));
