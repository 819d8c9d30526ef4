import postgres from "postgres";
import { expect, test } from "vitest";
import { parseDatabaseUrl } from "./url.ts";

const parse = (rest: string, env = {}) => parseDatabaseUrl(`postgres://${rest}`, { HOME: "/nonexistent", ...env });
const unchecked = expect.objectContaining({ rejectUnauthorized: false });
const checked = expect.not.objectContaining({ rejectUnauthorized: false });

test.each([
  ["db.test/baton", ["prefer", false]],
  ["db.test/baton?sslmode=disable", [false]],
  ["db.test/baton?sslmode=allow", [false, "prefer"]],
  ["db.test/baton?sslmode=require", [unchecked]],
  ["db.test/baton?sslmode=verify-full", [checked]],
  ["db.test/baton?sslrootcert=system", [checked]],
  ["127.0.0.1/baton?user=me@corp", [false, "prefer"]],
  ["me:p%2Fw@127.0.0.1/baton?application_name=a@b&gssencmode=disable", [false, "prefer"]],
  ["/baton?host=/run/postgresql&sslmode=require", [false]],
])("postgres://%s", (rest, tls) => expect(parse(rest).tls).toEqual(tls));

test("the environment fills in what the URL leaves open", () => {
  const env = { PGSSLMODE: "require", PGOPTIONS: "-c a=1", PGAPPNAME: "mine", PGCONNECT_TIMEOUT: "3" };
  const filled = { tls: [unchecked], options: "-c a=1", applicationName: "mine", connectTimeoutSeconds: 3 };
  expect(parse("db.test/baton", env)).toMatchObject(filled);
  expect(parse("db.test/baton?sslmode=disable&connect_timeout=0", env)).toMatchObject({
    tls: [false],
    connectTimeoutSeconds: 0,
  });
});

test("a plus sign is not a space", () => {
  expect(postgres(parse("db.test/baton?password=a+b%20c").url).options.pass).toBe("a+b c");
});

test.each([
  ["db.test/baton?sslmode=requre", "sslmode is requre"],
  ["db.test/baton?sslmode=verify-ca", "needs sslrootcert"],
  ["db.test/baton?sslmode=require&sslrootcert=system", "needs verify-full"],
  ["db.test/baton?schema=public", "the parameter schema"],
  ["db.test/baton?gssencmode=require", "gssencmode=require"],
  ["db.test/baton?connect_timeout=soon", "whole number"],
  ["db.test/baton?sslmode", "no value"],
  ["me:ab/cd=@127.0.0.1/baton", "%2F"],
  ["me:ab?cd@127.0.0.1/baton", "%2F"],
])("postgres://%s is refused", (rest, words) => expect(() => parse(rest)).toThrow(words));
