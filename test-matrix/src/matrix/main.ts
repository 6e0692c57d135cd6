// npm run matrix [-- LABEL…]. With labels it examines only those topologies, and leaves the docs alone.
import { Child } from "@lockwright/conformance/child";
import { FAILOVERS, type Failover, type FailoverName } from "../chaos/failover.js";
import { installExtras } from "../extras.js";
import { sum } from "../figures.js";
import { inLanes } from "../lanes.js";
import { Progress } from "../progress.js";
import { chart } from "../report/chart.js";
import { fillPage, machine, table } from "../report/page.js";
import { COLUMNS, fetched } from "./columns.js";
import { furtherTests } from "./further-tests.js";
import {
  caseRows,
  failoverRows,
  failoverViolations,
  faultRows,
  guaranteeRows,
  type Result,
  SPEEDS,
  speedRows,
  summaryRows,
  together,
  violations,
} from "./tables.js";
import type { Actions, Speed } from "./worker.js";

/** Cases and failovers mostly wait for a ttl to pass. */
const AT_ONCE = 4;
const LONGEST_STEP = 900_000;
const seeds = (process.env.LOCKWRIGHT_SEED ?? "1,2,3").split(",");
const labels = process.argv.slice(2);
const known = COLUMNS.map(({ label }) => label);
const stranger = labels.find((label) => !known.includes(label));
if (stranger) throw new Error(`There is no topology "${stranger}". There are: ${known.join(", ")}.`);
const wanted = (label: string) => labels.length === 0 || labels.includes(label);
const unfinished: string[] = [];
const progress = new Progress("matrix");

function step<K extends keyof Actions>(label: string, action: K, ...args: Parameters<Actions[K]>) {
  return progress.saved(`${label} ${action}`, () => inChild(label, action, ...args));
}

/** A step that throws or hangs is noted and gives nothing, so that it does not cost the others their page. */
async function inChild<K extends keyof Actions>(label: string, action: K, ...args: Parameters<Actions[K]>) {
  const child = new Child<Actions>(require.resolve("./worker.js"));
  const start = performance.now();
  const limit = setTimeout(() => child.letGo(), LONGEST_STEP);
  const seconds = () => Math.round((performance.now() - start) / 1000);
  try {
    const result = await child.call(action, ...args);
    console.log(`${label}: ${action} took ${seconds()} s`);
    return result;
  } catch (error) {
    unfinished.push(`${label}: ${action} did not finish`);
    console.error(`${unfinished.at(-1)} (${seconds()} s): ${error}`);
    return undefined;
  } finally {
    clearTimeout(limit);
    await child.kill();
  }
}

function speedChart(results: Result[]): Promise<string> {
  // memory:// would dwarf the rest.
  const drawn = results.filter(({ topology, speed }) => topology && speed);
  const panels = Object.entries(SPEEDS).map(([key, title]) => ({
    title,
    subtitle: "higher is better; blue has consensus",
    bars: drawn.map(({ label, speed, evidence }) => ({
      label,
      value: speed?.[key as keyof Speed] ?? 0,
      marked: evidence?.guarantees.exclusion === "consensus",
    })),
  }));
  return chart("matrix.svg", "Lock cycles a second, by topology", panels);
}

async function main(): Promise<void> {
  installExtras();
  const results: Result[] = COLUMNS.filter(({ label }) => wanted(label)).map(fetched);
  const present = results.filter(({ missing }) => !missing);
  const staged = (Object.keys(FAILOVERS) as FailoverName[]).filter((name) =>
    wanted(FAILOVERS[name].topology),
  );
  const failovers = new Map<FailoverName, Failover | undefined>(staged.map((name) => [name, undefined]));

  // Where the least ttl is seconds, the suite sleeps several times as long.
  const slow = ({ label }: Result) => Number(/proxy|stock/.test(label));
  await inLanes(
    AT_ONCE + 2,
    present.toSorted((a, b) => slow(b) - slow(a)),
    async (result) => {
      const { label, topology, options } = result;
      result.evidence = await step(label, "suite", result);
      if (topology === "redis")
        result.unreplicatedGrants = await step(label, "grantsPastFrozenReplica", options?.binary);
    },
  );
  // One history nearly fills two cores. Beside others, its holders wait for the processor for longer than the margin
  // in which they must be told, which is a freeze that no fault records.
  for (const seed of seeds) {
    for (const result of present) {
      const ordeal = await step(`${result.label}, seed ${seed}`, "underFaults", result, seed);
      if (ordeal) result.history = together(result.history, ordeal);
    }
  }
  await inLanes(AT_ONCE, staged, async (name) =>
    failovers.set(name, await step(name, "stageFailover", name)),
  );
  const further = labels.length === 0 ? await progress.saved("further tests", furtherTests) : undefined;
  for (const result of present) result.speed = await step(result.label, "speed", result);

  const broken = [
    ...results.flatMap(violations),
    ...failoverViolations(failovers),
    ...(further?.failures ?? []),
  ];
  const total = (key: "grants" | "faults") =>
    sum(results.map(({ history }) => history?.[key] ?? 0)).toLocaleString("en");
  const findings = [
    `**${broken.length} violations** of a declared guarantee, in ${total("grants")} grants under ${total("faults")} faults.`,
    ...results.flatMap(({ label, missing }) => (missing ? `${label} was not run: ${missing}.` : [])),
    ...unfinished.map((text) => `**${text}.**`),
    await table(summaryRows(results)),
    `Made by \`npm run matrix\` with seeds ${seeds.join(", ")} on ${machine()}.`,
    "## Guarantees",
    await table(guaranteeRows(results)),
    "## Under faults",
    await table(faultRows(results)),
    "## A staged failover",
    await table(failoverRows(failovers)),
    ...(further
      ? ["## Further tests", `${further.passed} passed, and ${further.failures.length} failed.`]
      : []),
    "## Speed",
    await table(speedRows(results)),
  ];
  console.log(findings.join("\n\n"));
  for (const violation of broken) console.error(violation);
  if (broken.length + unfinished.length > 0) process.exitCode = 1;
  if (labels.length > 0) return;
  fillPage("matrix-cases.md", [await table(caseRows(results))]);
  // The page is safe on disk before anything is drawn.
  fillPage("matrix.md", findings);
  fillPage("matrix.md", [...findings, await speedChart(results)]);
}

void main();
