import { randomUUID } from "node:crypto";
import { Etcd3 } from "etcd3";
import { Redis } from "ioredis";
import { connect } from "lockwright";
import { extra } from "../extras.js";

/** A lock from any library. */
export interface Handle {
  token?: bigint;
  held?: boolean;
  release(): Promise<unknown>;
}

export type Acquire = (name: string) => Promise<Handle>;

/** `renewing` asks for a library's automatic renewal, where that is a separate call. */
export interface Setting {
  url: string;
  ttl: number;
  renewing?: boolean;
}

/** Milliseconds between a tuned peer's tries. */
const POLL = 2;
const PATIENCE = 600_000;
const DELETE_OWN = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end";

const redlock =
  (retry: object) =>
  async ({ url, ttl, renewing }: Setting): Promise<Acquire> => {
    const options = { retryCount: -1, automaticExtensionThreshold: (2 * ttl) / 3, ...retry };
    const locks = new (await extra("redlock")).default([new Redis(url)], options);
    if (!renewing) return (name) => locks.acquire([name], ttl);
    return (name) =>
      new Promise((granted, failed) => {
        const work = () => new Promise<void>((end) => granted({ release: async () => end() }));
        locks.using([name], ttl, work).catch(failed);
      });
  };

const semaphore =
  (retry: object) =>
  async ({ url, ttl }: Setting): Promise<Acquire> => {
    const { Mutex } = await extra("semaphore");
    const client = new Redis(url);
    const options = { lockTimeout: ttl, refreshInterval: ttl / 3, acquireTimeout: PATIENCE, ...retry };
    return async (name) => {
      const mutex = new Mutex(client, name, options);
      await mutex.acquire();
      return mutex;
    };
  };

const verrou =
  (retry: object) =>
  async ({ url, ttl }: Setting): Promise<Acquire> => {
    const { LockFactory, RedisStore } = await extra("verrou");
    const locks = new LockFactory(new RedisStore({ connection: new Redis(url) }), { retry });
    return async (name) => {
      const lock = locks.createLock(name, ttl);
      await lock.acquire();
      return lock;
    };
  };

/** Each library, behind one call. None is allowed to give up waiting. */
export const CONTENDERS = {
  async Lockwright({ url, ttl }: Setting): Promise<Acquire> {
    const locks = await connect(url, { ttl, wait: PATIENCE });
    return (name) => locks.acquire(name);
  },
  async "bare SET NX"({ url, ttl }: Setting): Promise<Acquire> {
    const client = new Redis(url);
    const sha = String(await client.script("LOAD", DELETE_OWN));
    return async (name) => {
      const id = randomUUID();
      if (!(await client.set(name, id, "PX", ttl, "NX"))) throw new Error("The floor cannot wait.");
      return { release: () => client.evalsha(sha, 1, name, id) };
    };
  },
  redlock: redlock({}),
  "redlock, tuned": redlock({ retryDelay: POLL, retryJitter: 1 }),
  "redis-semaphore": semaphore({}),
  "redis-semaphore, tuned": semaphore({ retryInterval: POLL }),
  verrou: verrou({}),
  "verrou, tuned": verrou({ delay: POLL }),
  async "node-redisson"({ url, ttl }: Setting): Promise<Acquire> {
    const { hostname: host, port } = new URL(url);
    const options = { redis: { options: { host, port: Number(port) } }, lockWatchdogTimeout: BigInt(ttl) };
    const locks = new (await extra("redisson")).Redisson(options);
    return async (name) => {
      const lock = locks.getLock(name);
      await lock.lock();
      return { release: () => lock.unlock() };
    };
  },
  async etcd3({ url, ttl }: Setting): Promise<Acquire> {
    const client = new Etcd3({ hosts: url.replace("etcd:", "http:") });
    return (name) =>
      client
        .lock(name)
        .ttl(ttl / 1000)
        .acquire();
  },
};

export type ContenderName = keyof typeof CONTENDERS;
