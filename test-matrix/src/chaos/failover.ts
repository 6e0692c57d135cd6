import { Redis } from "ioredis";
import { connect, LockUnavailableError, StaleTokenError } from "lockwright";
import { fencedRead, fencedWrite } from "lockwright/redis";
import { redisCommand, type ServerNode, startTopology, until } from "../servers/index.js";

export const REPLICATED = ["redis-sentinel", "etcd-cluster", "zookeeper-ensemble"] as const;

/** What came of a failover. */
export interface Failover {
  /** How many believed that they held the lock once the backend answered again. */
  holders: number;
  firstHoldersWrite: "accepted" | "refused";
  /** Why the first holder's lock ended, if it did. */
  loss: string | undefined;
}

/** A replica lags, a lock is granted, the leader dies, the replica comes back, and a rival tries for the lock. */
export async function stageFailover(name: (typeof REPLICATED)[number]): Promise<Failover> {
  const [topology, store] = await Promise.all([startTopology(name), startTopology("redis")]);
  const register = new Redis(store.url);
  try {
    const options = { ttl: "45s", requestTimeout: "1s" };
    await using one = await connect(topology.url, options);
    await using other = await connect(topology.url, options);
    const leader = await topology.leader();
    const replica = topology.nodes.find((node) => node !== leader) as ServerNode;
    await replica.freeze();
    // Otherwise the grant would wait in the frozen replica's socket.
    if (name === "redis-sentinel") await redisCommand(leader, "CLIENT KILL TYPE replica");
    const first = await one.acquire("account");
    await fencedRead(register, "balance", first);
    await leader.kill();
    await replica.resume();

    const { second } = await until("the backend to answer", () =>
      other.tryAcquire("account").then(
        (lock) => ({ second: lock }),
        (error) => (error instanceof LockUnavailableError ? undefined : Promise.reject(error)),
      ),
    );
    const holders = [first, second].filter((lock) => lock?.held).length;
    if (second) await fencedRead(register, "balance", second);
    const firstHoldersWrite = await fencedWrite(register, "balance", "0", first).then(
      () => "accepted" as const,
      (error) => (error instanceof StaleTokenError ? ("refused" as const) : Promise.reject(error)),
    );
    if (second) await until("the first holder to be told", async () => first.signal.aborted);
    return { holders, firstHoldersWrite, loss: first.signal.reason?.reason };
  } finally {
    register.disconnect();
    await Promise.all([topology.stop(), store.stop()]);
  }
}
