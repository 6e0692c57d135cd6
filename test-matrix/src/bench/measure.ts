import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Redis } from "ioredis";
import { connect } from "lockwright";
import { FaultNetwork } from "lockwright/conformance";
import { Child } from "../../../packages/conformance/dist/suite/child.js";
import { EXTRAS } from "../extras.js";
import { hostClock, jainIndex, median, percentile, sum, times } from "../figures.js";
import { CURATOR, classPath, type Topology, until } from "../servers/index.js";
import type { ContenderName, Setting } from "./contenders.js";
import type { Actions } from "./worker.js";

type Worker = Child<Actions>;

/** Runs `use` with fresh processes of one contender. */
async function withWorkers<T>(
  count: number,
  contender: ContenderName,
  setting: Pick<Setting, "url"> & Partial<Setting>,
  use: (...workers: Worker[]) => Promise<T>,
): Promise<T> {
  const workers = times(count, () => new Child<Actions>(require.resolve("./worker.js"), ["--expose-gc"]));
  try {
    await Promise.all(workers.map((worker) => worker.call("open", contender, { ttl: 30_000, ...setting })));
    return await use(...workers);
  } finally {
    await Promise.all(workers.map((worker) => worker.kill()));
  }
}

/** Uncontended lock cycles a second, after a warm-up. */
export function cycleRate(
  contender: ContenderName,
  url: string,
  callers: number,
  warmUp = 1_000,
  millis = 1_500,
) {
  return withWorkers(1, contender, { url }, async (worker) => {
    await worker.call("cycle", callers, warmUp);
    return worker.call("cycle", callers, millis);
  });
}

export async function curatorRate(url: string, warmUp: number, millis: number): Promise<number> {
  const program = [join(EXTRAS, "CuratorBench.java"), new URL(url).host, String(warmUp), String(millis)];
  return Number((await promisify(execFile)("java", ["-cp", classPath(...CURATOR), ...program])).stdout);
}

/** Processes with these numbers of callers contend for one name. A lost update or a token out of order throws. */
export function hotName(
  contender: ContenderName,
  url: string,
  storeUrl: string,
  shape: number[],
  millis = 3_000,
) {
  return withWorkers(shape.length, contender, { url }, async (...workers) => {
    const store = new Redis(storeUrl);
    const run = async (length: number) => {
      await store.del("counter");
      const start = hostClock() + 100;
      const calls = workers.map((worker, index) =>
        worker.call("contend", storeUrl, shape[index] ?? 0, start, start + length),
      );
      const results = await Promise.all(calls);
      const sections = results.flatMap((result) => result.sections).sort((a, b) => a.read - b.read);
      assert.equal(Number(await store.get("counter")), sections.length, `${contender} lost an update.`);
      const tokens = sections.flatMap(({ token }) => token ?? []);
      assert(
        tokens.every((token, index) => token > (tokens[index - 1] ?? 0n)),
        `${contender}'s tokens did not rise.`,
      );

      const inTime = sections.filter(({ grantedAt }) => grantedAt < start + length);
      const shares = new Map(sections.map(({ caller }) => [caller, 0]));
      for (const { caller } of inTime) shares.set(caller, (shares.get(caller) ?? 0) + 1);
      const waits = sections.map(({ waited }) => waited);
      return {
        rate: (inTime.length * 1000) / length,
        medianWait: median(waits),
        p99Wait: percentile(waits, 0.99),
        longestWait: percentile(waits, 1),
        jain: jainIndex([...shares.values()]),
        commands: sum(results.map((result) => result.commands)) / sections.length,
      };
    };
    try {
      await run(millis / 2);
      return await run(millis);
    } finally {
      store.disconnect();
    }
  });
}

/** The median milliseconds from a release to the waiter running in another process. */
export function handOff(contender: ContenderName, url: string): Promise<number> {
  return withWorkers(2, contender, { url }, async (one, other) => {
    await one.call("cycle", 1, 200);
    await other.call("cycle", 1, 200);
    await one.call("take", "baton");
    const delays: number[] = [];
    let [holder, waiter] = [one, other];
    for (const end = hostClock() + 4_000; hostClock() < end; [holder, waiter] = [waiter, holder]) {
      // The pause varies, so that a poller is caught anywhere in its period.
      const [granted, released] = await Promise.all([
        waiter.call("take", "baton"),
        holder.call("releaseAfter", 10 + Math.random() * 10),
      ]);
      assert(granted > released, `${contender} granted a lock that was held.`);
      delays.push(granted - released);
    }
    await holder.call("releaseAfter", 0);
    return median(delays);
  });
}

/** The cost of keeping 10,000 locks with a ttl of 3 s. */
export function holding(contender: ContenderName, url: string) {
  return withWorkers(1, contender, { url, ttl: 3_000, renewing: true }, async (worker) => {
    const { commandRate, heap, lost } = await worker.call("hold", 10_000, 4_000);
    assert.equal(lost, 0, `${contender} lost locks to its own load.`);
    return { commandRate, bytesPerLock: heap / 10_000 };
  });
}

/** Lockwright's traffic and heap for `count` waiters that queue and are served, or locks that are kept for a ttl. */
export async function growth(topology: Topology, kind: "waiters" | "held locks", count: number) {
  await using network = await FaultNetwork.start(topology);
  const query = `?namespace=${randomUUID()}`;
  const ttl = 15_000;
  return await withWorkers(1, "Lockwright", { url: network.url + query, ttl }, async (worker) => {
    const traffic = () => ({ sent: network.count("requestBytes"), received: network.count("replyBytes") });
    network.each((proxy) => proxy.resetCounters());
    if (kind === "held locks") {
      const { heap, lost } = await worker.call("hold", count, ttl);
      return { ...traffic(), heap, lost };
    }
    await using observer = await connect(topology.url + query);
    const lock = await observer.acquire("hot");
    const empty = await worker.call("heap");
    await worker.call("join", "hot", count);
    await until("the waiters", async () => (await observer.inspect("hot"))?.waiters === count);
    await sleep(200);
    const heap = (await worker.call("heap")) - empty;
    await lock.release();
    await worker.call("drain");
    return { ...traffic(), heap, lost: 0 };
  });
}
