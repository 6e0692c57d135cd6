import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { output, start } from "../processes.js";
import { scratch } from "../support.js";
import { tarball } from "./install.js";

const SPEC = `
const { createTestLocks } = require("lockwright/testing");
const { once, schedule } = require("lockwright/recipes");

beforeEach(() => jest.useFakeTimers({ now: new Date("2030-01-01T00:00:30Z") }));
afterEach(() => jest.useRealTimers());

test("a held lock outlives any jump, and a wait ends with the fake clock", async () => {
  const locks = createTestLocks();
  const lock = await locks.acquire("a");
  const waiting = locks.acquire("a", { wait: "30s" });
  jest.advanceTimersByTime(86_400_000);
  await expect(waiting).rejects.toMatchObject({ code: "LOCK_TIMEOUT" });
  jest.runAllTimers();
  expect(lock.held).toBe(true);
  locks.lose("a");
  expect(lock.signal.aborted).toBe(true);
  await locks.close({ drain: "1s" });
});

test("once and schedule follow the fake clock", async () => {
  const locks = createTestLocks();
  const run = async () => (await once(locks, "k", { keepFor: "2m" }, () => 1)).status;
  const ticks = [];
  const job = schedule(locks, "report", "* * * * *", (_, tick) => ticks.push(tick.getUTCMinutes()));
  expect([await run(), await run()]).toEqual(["ran", "done"]);
  await jest.advanceTimersByTimeAsync(180_000);
  await job.stop();
  expect([ticks, await run()]).toEqual([[1, 2, 3], "ran"]);
});
`;

test("test locks work from an install, under Jest's fake timers", { timeout: 300_000 }, async () => {
  const cwd = scratch();
  writeFileSync(join(cwd, "package.json"), "{}");
  writeFileSync(join(cwd, "locks.test.js"), SPEC);
  await output(
    "npm",
    ["install", "--no-audit", "--no-fund", "--prefer-offline", await tarball(), "jest@30"],
    {
      cwd,
    },
  );
  const { code, stderr } = await start("npx", ["jest"], { cwd, env: { NO_COLOR: "1" } }).ended;
  expect(stderr).toMatch(/Tests: +2 passed, 2 total/);
  expect(code).toBe(0);
});
