// npm run bench [-- WORDS]. With words it runs the workloads whose titles have them, and leaves the docs alone.
import { installExtras, installed } from "../extras.js";
import { median, rounded } from "../figures.js";
import { chart, type Panel } from "../report/chart.js";
import { fillPage, machine, table, versionOf } from "../report/page.js";
import { redisCommand, startTopology } from "../servers/index.js";
import type { ContenderName } from "./contenders.js";
import { growth, type Trial } from "./measure.js";
import { type Comparison, compare, detailRows, type Rounds, seriesOf, summaryRows } from "./results.js";
import { US, WORKLOADS, type Workload } from "./workloads.js";

const words = process.argv.slice(2).join(" ").toLowerCase();
const wanted = (title: string) => title.toLowerCase().includes(words);
const servers = new Set<string>();

async function play(workload: Workload): Promise<Rounds> {
  const topology = await startTopology(workload.topology);
  const rounds: Rounds = new Map(workload.contenders.map((name) => [name, []]));
  const trials = new Map<string, Trial>();
  try {
    servers.add(await versionOf(topology));
    console.log(`${workload.title}: warming up`);
    for (const name of workload.contenders)
      trials.set(name, await workload.start(name as ContenderName, topology.url));
    for (let round = 1; round <= workload.rounds; round++) {
      console.log(`${workload.title}: round ${round} of ${workload.rounds}`);
      const shuffled = [...trials]
        .map(([name, trial]) => ({ name, trial, place: Math.random() }))
        .sort((a, b) => a.place - b.place);
      for (const { name, trial } of shuffled) {
        if (workload.topology === "redis") await redisCommand(await topology.leader(), "FLUSHALL");
        rounds.get(name)?.push(await trial.round());
      }
    }
    return rounds;
  } finally {
    for (const trial of trials.values()) await trial.stop();
    await topology.stop();
  }
}

async function growthRows(): Promise<string[][]> {
  const rows = [
    ["Ten times as many", "Bytes sent", "Bytes received", "Heap", "Heap bytes each", "Locks lost"],
  ];
  for (const name of ["redis", "etcd", "zookeeper"] as const) {
    for (const [kind, few] of [
      ["waiters", 100],
      ["held locks", 10_000],
    ] as const) {
      const title = `${name}, ${rounded(few)} to ${rounded(few * 10)} ${kind}`;
      if (!wanted(`growth ${title}`)) continue;
      console.log(`Growth: ${title}`);
      const measure = async (count: number) => {
        const topology = await startTopology(name);
        return growth(topology, kind, count).finally(topology.stop);
      };
      const [small, large] = [await measure(few), await measure(few * 10)];
      const factors = (["sent", "received", "heap"] as const).map(
        (key) => `${rounded(large[key] / small[key])}×`,
      );
      rows.push([title, ...factors, rounded(large.heap / few / 10), String(small.lost + large.lost)]);
      if (small.lost + large.lost > 0) process.exitCode = 1;
    }
  }
  return rows;
}

function panelsOf({ title, metrics }: Workload, rounds: Rounds): Panel[] {
  const [first = ""] = Object.keys(metrics);
  const keys = "jain" in metrics ? [first, "longestWait"] : [first];
  return keys.map((key) => ({
    title,
    subtitle: `${metrics[key]?.label}; ${metrics[key]?.better} is better`,
    bars: [...rounds.keys()].map((label) => ({
      label,
      value: median(seriesOf(rounds, label, key)),
      marked: label === US,
    })),
  }));
}

async function main(): Promise<void> {
  installExtras();
  const comparisons: Comparison[] = [];
  const details: string[] = [];
  const panels: Panel[] = [];
  for (const workload of WORKLOADS.filter(({ title }) => wanted(title))) {
    const rounds = await play(workload);
    comparisons.push(...compare(workload, rounds));
    details.push(await table(detailRows(workload, rounds)));
    panels.push(...panelsOf(workload, rounds));
    console.log(details.at(-1));
  }
  const [summary, grown] = [await table(summaryRows(comparisons)), await table(await growthRows())];
  console.log(`\n${summary}\n\n${grown}`);
  if (words) return;

  const peers = ["redlock", "redis-semaphore", "@verrou/core", "node-redisson", "ioredis", "etcd3"].map(
    installed,
  );
  fillPage("performance.md", [
    `Measured with \`npm run bench\` on ${machine()}; ${[...servers, ...peers].join(", ")}.`,
    summary,
    await chart("performance.svg", "Lockwright beside its peers, by workload", panels),
    "## Growth",
    grown,
    "## Every contender",
    ...details,
  ]);
}

void main();
