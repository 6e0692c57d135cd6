import { expect, test } from "vitest";
import { open, proxied, times, unique } from "../support.js";

/** How many messages the server has been sent, and how many of them were about watches. */
async function received(server) {
  const metrics = await (await fetch(`http://127.0.0.1:${server.nodes[0].port}/metrics`)).text();
  const lines = metrics.split("\n").filter((line) => line.startsWith("grpc_server_msg_received_total"));
  const sum = (some) => some.reduce((total, line) => total + Number(line.split(" ").at(-1)), 0);
  return { requests: sum(lines), watches: sum(lines.filter((line) => line.includes('"Watch"'))) };
}

/** What it costs to queue so many callers behind a holder, and then to serve them. */
async function crowd(server, count, permits, providerCount) {
  const [name, network, observer] = [unique(), await proxied(server), await open(server.url)];
  let [queued, inside, most] = [0, 0, 0];
  const onEvent = ({ type }) => type === "queued" && queued++;
  const providers = await Promise.all(times(providerCount, () => open(network.url, { onEvent })));
  const bystander = await providers[0].acquire(unique(), { ttl: "3s" });
  const gate = await observer.acquire(name);
  const before = await received(server);
  network.each((proxy) => proxy.resetCounters());

  const section = async () => {
    most = Math.max(most, ++inside);
    await new Promise(setImmediate);
    inside--;
  };
  const options = { wait: Infinity, ...(permits > 1 && { permits }) };
  const calls = Promise.all(
    times(count, (index) => providers[index % providerCount].withLock(name, options, section)),
  );
  await Promise.race([calls, expect.poll(() => queued, { timeout: 200_000 }).toBe(count)]);
  await gate.release();
  await calls;

  expect(most).toBeLessThanOrEqual(permits);
  expect(bystander.held).toBe(true);
  const after = await received(server);
  return {
    requests: after.requests - before.requests,
    watches: after.watches - before.watches,
    sent: network.count("requestBytes"),
    replied: network.count("replyBytes"),
  };
}

/** Each case is a number of permits and of providers. */
export function testCrowdCosts(server, cases) {
  test.for(cases)(
    "a crowd's cost grows with its size alone, with %i permits and %i providers",
    // It judges counts. The time is that of 4,000 synced writes, one after another.
    { timeout: 400_000 },
    async ([permits, providers]) => {
      const [few, many] = [
        await crowd(server, 400, permits, providers),
        await crowd(server, 1_600, permits, providers),
      ];
      for (const cost of ["requests", "sent", "replied"])
        expect(many[cost] / few[cost], cost).toBeLessThan(6);
      // A provider watches its own entry only if a listing overtook its release, and a large semaphore's all at once.
      expect(many.watches).toBeLessThanOrEqual(providers === 1 ? 20 : permits === 1 ? 2 * 1_600 : 400);
    },
  );
}
