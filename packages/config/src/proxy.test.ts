import { expect, test } from "vitest";
import { proxyFor } from "./proxy.ts";

const HTTPS_PROXY = "http://proxy.test:3128";

test.each([
  ["https://baton.example.com", "", true],
  ["http://baton.example.com", "", false],
  ["https://localhost:7070", "", false],
  ["https://baton.example.com", "*", false],
  ["https://baton.example.com", "other.org, Example.com", false],
  ["https://baton.example.com", ".example.com", false],
  ["https://baton.example.com", "ample.com,", true],
  ["https://baton.example.com:7070", "baton.example.com:7070", false],
  ["https://baton.example.com:7070", "baton.example.com:443", true],
  ["https://10.1.2.3:7070", "10.0.0.0/8", false],
  ["https://10.1.2.3:7070", "10.1.2.4,192.168.0.0/16,fd00::/8", true],
  ["https://[fd00::1]:7070", "fd00::/8", false],
])("%s, with NO_PROXY=%j, uses the proxy: %s", (url, NO_PROXY, used) => {
  expect(proxyFor(url, { HTTPS_PROXY, NO_PROXY })?.host).toBe(used ? "proxy.test:3128" : undefined);
});

test("lower case wins, and the scheme may be left out", () => {
  expect(proxyFor("https://a.test", { HTTPS_PROXY, https_proxy: "lower.test:1" })?.href).toBe("http://lower.test:1/");
});

test("a proxy of another kind is refused without showing its password", () => {
  const attempt = () => proxyFor("https://a.test", { HTTPS_PROXY: "socks5://me:hunter2@proxy.test" });
  expect(attempt).toThrow("HTTPS_PROXY must be like");
  expect(attempt).not.toThrow("hunter2");
});
