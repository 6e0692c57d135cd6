import { expect, test } from "vitest";
import { databaseForFile } from "../databases.js";
import { compile, samplesOf } from "../package/samples.js";
import { output } from "../processes.js";

const PAGE = "docs/writing-an-adapter.md";
const database = await databaseForFile("PostgreSQL");

test("the adapter in the docs passes the suite under node:test", { timeout: 300_000 }, async () => {
  await database.rows(samplesOf(PAGE, "sql")[0]);
  const files = samplesOf(PAGE, "ts").map((code) => [/^\/\/ (\S+)/.exec(code)[1], code]);
  const cwd = await compile("adapter", Object.fromEntries(files));
  const env = { PGPORT: new URL(database.url).port };
  const report = await output(process.execPath, ["--test-reporter=tap", "postgres-driver.test.js"], {
    cwd,
    env,
  });
  expect(report).toContain("# fail 0");
  expect(Number(/# pass (\d+)/.exec(report)[1])).toBeGreaterThan(40);
});
