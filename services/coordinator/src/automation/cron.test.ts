import { expect, test } from "vitest";
import { checkTiming, nextDueMs } from "./cron.ts";

function dueTimes(cron: string, timeZone: string, from: string, count: number) {
  let atMs = Date.parse(`2027-${from}Z`);
  return Array.from({ length: count }, () => {
    atMs = nextDueMs({ cron, timeZone }, atMs) as number;
    return new Date(atMs).toISOString().slice(5, 16);
  }).join(" ");
}

// In 2027 New York's clocks go from 02:00 to 03:00 on 14 March, and from 02:00 to 01:00 on 7 November.
test.each([
  ["0 9 * * *", "America/New_York", "03-13T00:00", "03-13T14:00 03-14T13:00"],
  ["30 2 * * *", "America/New_York", "03-13T00:00", "03-13T07:30 03-14T07:00 03-15T06:30"],
  ["0,30 2,3 * * *", "America/New_York", "03-14T00:00", "03-14T07:00 03-14T07:30 03-15T06:00"],
  ["30 1 * * *", "America/New_York", "11-06T00:00", "11-06T05:30 11-07T05:30 11-08T06:30"],
  ["30 1 * * *", "America/New_York", "11-07T06:10", "11-08T06:30"],
  ["0 * * * *", "America/New_York", "11-07T04:30", "11-07T05:00 11-07T06:00 11-07T07:00"],
  ["0 0 * * *", "America/Santiago", "09-03T12:00", "09-04T04:00 09-05T04:00 09-06T03:00"],
  ["15 2 * * *", "Australia/Lord_Howe", "10-01T00:00", "10-01T15:45 10-02T15:30 10-03T15:15"],
  ["0 0 13 * FRI", "UTC", "01-07T00:00", "01-08T00:00 01-13T00:00 01-15T00:00"],
  ["5/30 * * * *", "UTC", "01-01T00:00", "01-01T00:05 01-01T00:35"],
  ["@weekly", "Asia/Kolkata", "01-01T00:00", "01-02T18:30 01-09T18:30"],
])("%s in %s from %s is due at %s", (cron, timeZone, from, expected) => {
  expect(dueTimes(cron, timeZone, from, expected.split(" ").length)).toBe(expected);
});

test.each([
  ["61 * * * *", "", '"61" is wrong as the minute'],
  ["0 24 * * *", "", '"24" is wrong as the hour'],
  ["0 0 32 * *", "", '"32" is wrong as the day of the month'],
  ["0 0 * 13 *", "", '"13" is wrong as the month'],
  ["0 0 * * someday", "", '"someday" is wrong as the day of the week'],
  ["*/0 * * * * *", "", '"*/0" is wrong as the second'],
  ["0 03:00 * * *", "", '"03:00" is wrong as the hour'],
  ["0 3 * *", "", '"0 3 * *" has 4'],
  ["2030-01-01T00:00:00", "", "has 1"],
  ["", "", "has 0"],
  ["@reboot", "", "is not one of @hourly"],
  ["0 0 30 2 *", "", "never comes"],
  ["0 3 * * *", "Europe/Atlantis", '"Europe/Atlantis" is not a time zone'],
])("%j in %j is refused", (cron, timeZone, cause) => {
  expect(() => checkTiming({ cron, timeZone }, 0)).toThrow(cause);
});

test("spacing is tidied, and the zone is UTC by default", () => {
  expect(checkTiming({ cron: " 0\t3  * * *\r\n", timeZone: "" }, 0)).toEqual({ cron: "0 3 * * *", timeZone: "UTC" });
});
