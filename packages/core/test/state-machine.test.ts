import fc from "fast-check";
import { createProvider } from "lockwright/driver";
import { afterEach, expect, test, vi } from "vitest";
import { network, Server, simulatedDriver } from "./simulation.js";

const TTL = 1_000;
const REQUEST_TIMEOUT = 400;
const STEP = 10;
const seed = Number(process.env.LOCKWRIGHT_SEED ?? 1);
afterEach(() => vi.useRealTimers());

const delay = fc.oneof(
  { arbitrary: fc.integer({ min: 1, max: 30 }), weight: 3 },
  { arbitrary: fc.integer({ min: 1, max: 1_500 }), weight: 1 },
);
const kinds = ["arrives", "arrives", "is dropped", "loses its reply", "is repeated", "fails, then arrives"];
const fate = fc.record({ kind: fc.constantFrom(...kinds), there: delay, back: delay });
/** Runs of one fate, since only a run of failures loses a lock. */
const fates = fc
  .array(fc.tuple(fate, fc.integer({ min: 1, max: 5 })), { maxLength: 12 })
  .map((runs) => runs.flatMap(([one, count]) => Array(count).fill(one)));
const caller = fc.record({
  provider: fc.nat(2),
  start: fc.nat(1_500),
  wait: fc.constantFrom(0, 100, 1_000, 3_000),
  hold: fc.nat(2_500),
  cancelAfter: fc.option(fc.nat(1_500), { freq: 2 }),
  demand: fc.constantFrom({}, {}, { mode: "shared" }, { permits: 2 }),
});
const world = fc.record({
  rate: fc.constantFrom(0.91, 1, 1.1),
  networks: fc.tuple(fates, fates, fates),
  callers: fc.array(caller, { minLength: 2, maxLength: 6 }),
});

function call(locks, { wait, hold, cancelAfter, demand }, outcomes) {
  const cancel = new AbortController();
  const record = {
    state: "waiting",
    dueBy: performance.now() + Math.max(wait, REQUEST_TIMEOUT) + 100,
    demand,
  };
  if (cancelAfter !== null) setTimeout(() => cancel.abort({ code: "cancelled" }), cancelAfter);
  const settle = (state) => {
    record.state = state;
    outcomes.add(state);
  };
  locks.acquire("a", { ...demand, wait, signal: cancel.signal }).then(
    (lock) => {
      // The signal alone is watched: reading `held` would make the lock look at the clock.
      Object.assign(record, { lock, signal: lock.signal, remaining: lock.remaining });
      settle("holding");
      lock.signal.addEventListener("abort", () => settle("lost"));
      setTimeout(() => {
        record.lostBeforeRelease = record.state === "lost";
        settle("released");
        lock.release().then((result) => Object.assign(record, { result }));
      }, hold);
    },
    (error) => settle(error.code),
  );
  return record;
}

test.for(["leases", "entries that expire one by one"])(
  "on %s, no run of delays, drops, repeats and clock drift breaks a promise",
  { timeout: 120_000 },
  async (style) => {
    const outcomes = new Set();
    const property = fc.asyncProperty(world, async ({ rate, networks, callers }) => {
      vi.useFakeTimers({ toFake: ["performance", "setTimeout", "clearTimeout", "setImmediate"] });
      const server = new Server(style === "leases", rate);
      const options = { url: "simulation://", ttl: TTL, requestTimeout: REQUEST_TIMEOUT };
      const providers = networks.map((list) =>
        createProvider(simulatedDriver(server, network(list)), options),
      );
      const records = [];
      for (const one of callers)
        setTimeout(() => records.push(call(providers[one.provider], one, outcomes)), one.start);

      for (let time = 0; time < 8_000; time += STEP) {
        await vi.advanceTimersByTimeAsync(STEP);
        for (const { state, lock, dueBy } of records) {
          if (state === "holding" && !server.holds(lock.token))
            throw new Error("A holder was not told first.");
          if (state === "lost" && lock.held) throw new Error("A loss was not final.");
          if (state === "waiting" && performance.now() > dueBy)
            throw new Error("A call outlasted its bound.");
        }
      }
      for (const { state, lock, remaining, result, lostBeforeRelease } of records) {
        expect(["released", "lost", "cancelled", "LOCK_TIMEOUT", "LOCK_UNAVAILABLE"]).toContain(state);
        if (!lock) continue;
        expect(remaining).toBeGreaterThan(TTL / 5);
        expect(result).toBeTypeOf("boolean");
        if (lostBeforeRelease) expect(result).toBe(false);
      }

      await vi.advanceTimersByTimeAsync(30_000);
      expect(server.queue).toEqual([]);
      for (const locks of providers) void locks.close();
      await vi.advanceTimersByTimeAsync(10_000);
      expect(vi.getTimerCount()).toBe(0);
      vi.useRealTimers();
    });
    await fc.assert(property, { seed, numRuns: 400 });
    // The runs must have reached every way in which a call can end.
    expect([...outcomes].sort()).toEqual([
      "LOCK_TIMEOUT",
      "LOCK_UNAVAILABLE",
      "cancelled",
      "holding",
      "lost",
      "released",
    ]);
  },
);
