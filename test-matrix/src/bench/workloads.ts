import type { TopologyName } from "../servers/index.js";
import type { ContenderName } from "./contenders.js";
import { curatorRate, cycleRate, handOff, holding, hotName } from "./measure.js";

export const US = "Lockwright";
/** Shown for scale; it is no lock library. */
export const FLOOR = "bare SET NX";

/** A column of a workload's table. */
export interface Metric {
  label: string;
  better: "higher" | "lower";
  /** By what factor we mean to be better than the best peer, or the value that we mean to reach. */
  target?: { lead: number; among?: RegExp } | { value: number };
}

export interface Workload {
  title: string;
  topology: TopologyName;
  rounds: number;
  contenders: string[];
  metrics: Record<string, Metric>;
  /** One figure for each metric. */
  run(contender: ContenderName, url: string): Promise<Record<string, number>>;
}

const PEERS = ["redlock", "redis-semaphore", "verrou", "node-redisson"];
const WAITING = [US, ...PEERS, "redlock, tuned", "redis-semaphore, tuned", "verrou, tuned"];

const rateOf = (lead: number) =>
  ({ rate: { label: "cycles/s", better: "higher", target: { lead } } }) as const;

const uncontended = (title: string, callers: number, lead: number): Workload => ({
  title,
  topology: "redis",
  rounds: 7,
  contenders: [US, FLOOR, ...PEERS],
  metrics: rateOf(lead),
  run: async (contender, url) => ({ rate: await cycleRate(contender, url, callers) }),
});

const hot = (shape: number[]): Workload => ({
  title: `Redis, hot name ${shape.join("/")}`,
  topology: "redis",
  rounds: 3,
  contenders: WAITING,
  metrics: {
    rate: { label: "sections/s", better: "higher", target: { lead: 1, among: /tuned/ } },
    medianWait: { label: "median wait, ms", better: "lower" },
    p99Wait: { label: "p99 wait, ms", better: "lower", target: { lead: 5 } },
    longestWait: { label: "longest wait, ms", better: "lower" },
    jain: { label: "Jain index", better: "higher", target: { value: 0.99 } },
    commands: { label: "commands a section", better: "lower", target: { value: 2 } },
  },
  run: (contender, url) => hotName(contender, url, url, shape),
});

export const WORKLOADS: Workload[] = [
  uncontended("Redis, one caller", 1, 0.85),
  uncontended("Redis, 256 callers", 256, 2),
  hot([16, 16, 16, 16]),
  hot([61, 1, 1, 1]),
  {
    title: "Redis, hand-off",
    topology: "redis",
    rounds: 3,
    contenders: WAITING,
    metrics: { delay: { label: "median, ms", better: "lower", target: { lead: 1 } } },
    run: async (contender, url) => ({ delay: await handOff(contender, url) }),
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
    run: holding,
  },
  {
    title: "etcd, one caller",
    topology: "etcd",
    rounds: 5,
    contenders: [US, "etcd3"],
    metrics: rateOf(1.8),
    run: async (contender, url) => ({ rate: await cycleRate(contender, url, 1, 3_000, 2_000) }),
  },
  {
    title: "ZooKeeper, one caller",
    topology: "zookeeper",
    rounds: 5,
    contenders: [US, "Curator"],
    metrics: rateOf(1),
    run: async (contender, url) => ({
      rate: await (contender === US ? cycleRate(US, url, 1, 8_000, 2_000) : curatorRate(url, 8_000, 2_000)),
    }),
  },
];
