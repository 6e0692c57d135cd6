import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

interface Report {
  numPassedTests: number;
  testResults: { name: string; status: string; assertionResults: { fullName: string; status: string }[] }[];
}

/** Runs the *.matrix.ts files, which `npm test` has no time or no builds for. */
export function furtherTests(): { passed: number; failures: string[] } {
  const folder = mkdtempSync(join(tmpdir(), "lockwright-"));
  const file = join(folder, "report.json");
  spawnSync("npx", ["vitest", "run", "--reporter=dot", "--reporter=json", `--outputFile.json=${file}`], {
    cwd: join(__dirname, "../../.."),
    env: { ...process.env, LOCKWRIGHT_FURTHER_TESTS: "1" },
    stdio: "inherit",
  });
  const { numPassedTests, testResults }: Report = JSON.parse(readFileSync(file, "utf8"));
  rmSync(folder, { recursive: true });
  const failures = testResults.flatMap(({ name, status, assertionResults }) => {
    const failed = assertionResults
      .filter((test) => test.status === "failed")
      .map(({ fullName }) => fullName);
    return status === "failed" && failed.length === 0 ? name : failed;
  });
  return { passed: numPassedTests, failures };
}
