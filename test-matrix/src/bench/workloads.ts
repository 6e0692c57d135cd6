import type { TopologyName } from "../servers/index.js";
import type { ContenderName } from "./contenders.js";
import { curatorCycles, cycles, handOff, holding, hotName, type Trial } from "./measure.js";

export const US = "Lockwright";
/** Shown for scale; it is no lock library. */
export const FLOOR = "bare SET NX";

/** A column of a workload's table. */
export interface Metric {
  label: string;
  better: "higher" | "lower";
  /** By what factor we mean to be better than the best peer, or the value that we mean to reach. */
  target?: { lead: number } | { value: number };
  /** The same against the tuned peers alone, which makes a second row. */
  tunedLead?: number;
}

export interface Workload {
  title: string;
  topology: TopologyName;
  rounds: number;
  contenders: string[];
  metrics: Record<string, Metric>;
  /** Each of its rounds gives a figure for each metric. */
  start(contender: ContenderName, url: string): Promise<Trial>;
}

const PEERS = ["redlock", "redis-semaphore", "verrou", "node-redisson"];
const WAITING = [US, ...PEERS, "redlock, tuned", "redis-semaphore, tuned", "verrou, tuned"];

const rateOf = (lead: number) =>
  ({ rate: { label: "cycles/s", better: "higher", target: { lead } } }) as const;

const uncontended = (title: string, callers: number, lead: number): Workload => ({
  title,
  topology: "redis",
  rounds: 21,
  contenders: [US, FLOOR, ...PEERS],
  metrics: rateOf(lead),
  start: (contender, url) => cycles(contender, url, callers, 3_000, 400),
});

const hot = (shape: number[]): Workload => ({
  title: `Redis, hot name ${shape.join("/")}`,
  topology: "redis",
  rounds: 3,
  contenders: WAITING,
  metrics: {
    rate: { label: "sections/s", better: "higher", tunedLead: 1 },
    medianWait: { label: "median wait, ms", better: "lower" },
    p99Wait: { label: "p99 wait, ms", better: "lower", target: { lead: 5 }, tunedLead: 5 },
    longestWait: { label: "longest wait, ms", better: "lower" },
    jain: { label: "Jain index", better: "higher", target: { value: 0.99 } },
    commands: { label: "commands a section", better: "lower", target: { value: 2 } },
  },
  start: (contender, url) => hotName(contender, url, url, shape),
});

export const WORKLOADS: Workload[] = [
  uncontended("Redis, one caller", 1, 0.85),
  uncontended("Redis, 256 callers", 256, 2),
  hot([16, 16, 16, 16]),
  hot([61, 1, 1, 1]),
  {
    title: "Redis, hand-off",
    topology: "redis",
    rounds: 5,
    contenders: WAITING,
    metrics: { delay: { label: "median, ms", better: "lower", target: { lead: 1 } } },
    start: handOff,
  },
  {
    title: "Redis, holding 10,000",
    topology: "redis",
    rounds: 3,
    // verrou has no automatic renewal.
    contenders: [US, ...PEERS.filter((peer) => peer !== "verrou")],
    metrics: {
      commandRate: { label: "commands/s", better: "lower", target: { lead: 100 } },
      bytesPerLock: { label: "heap bytes a lock", better: "lower", target: { value: 1_000 } },
    },
    start: async (contender, url) => ({ round: () => holding(contender, url), stop: async () => {} }),
  },
  {
    title: "etcd, one caller",
    topology: "etcd",
    rounds: 21,
    contenders: [US, "etcd3"],
    metrics: rateOf(1.8),
    start: (contender, url) => cycles(contender, url, 1, 8_000, 500),
  },
  {
    title: "ZooKeeper, one caller",
    topology: "zookeeper",
    rounds: 21,
    contenders: [US, "Curator"],
    metrics: rateOf(1),
    start: (contender, url) =>
      contender === US ? cycles(US, url, 1, 15_000, 500) : curatorCycles(url, 15_000, 500),
  },
];
