import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { exchangeText } from "../../dist/servers/index.js";
import { open, proxied, times, unique } from "../support.js";

const gauge = async (server, name) =>
  Number(new RegExp(`${name}\\t(\\d+)`).exec(await exchangeText(server.nodes[0].port, "mntr"))[1]);

/** Sends a crowd at one name, in one tick or one by one, lets all of it queue, and gives what serving it cost. */
async function serve(server, callers, permits, providerCount, oneByOne = false) {
  const [name, network, observer] = [unique(), await proxied(server), await open(server.url)];
  const events = new EventEmitter();
  const onEvent = ({ type }) => events.emit(type);
  const providers = await Promise.all(times(providerCount, () => open(network.url, { ttl: "10s", onEvent })));
  const bystander = await providers[0].acquire(unique());
  const options = { wait: Infinity, ...(permits > 1 && { permits }) };
  const gate = await observer.acquire(name);
  const before = await gauge(server, "zk_packets_received");
  let [inside, most, looks] = [0, 0, 0];
  const section = async () => {
    most = Math.max(most, ++inside);
    if (permits > 1) await sleep(20);
    inside--;
  };
  const calls = [];
  for (let index = 0; index < callers; index++) {
    calls.push(providers[index % providerCount].withLock(name, options, section));
    if (oneByOne) await once(events, "queued");
  }
  const waiters = async () => {
    looks++;
    return (await observer.inspect(name)).waiters;
  };
  await expect.poll(waiters, { timeout: 200_000, interval: 200 }).toBe(callers);
  await gate.release();
  await Promise.all(calls);
  expect(most).toBeLessThanOrEqual(permits);
  expect(bystander.held).toBe(true);
  const cost = {
    requests: (await gauge(server, "zk_packets_received")) - before - 3 * looks,
    sent: network.count("requestBytes"),
    received: network.count("replyBytes"),
  };
  await Promise.all(providers.map((provider) => provider.close()));
  return cost;
}

/** Each case is a number of permits and of providers. */
export function testCrowdCosts(server, cases) {
  test.for(cases)(
    "with %i permits and %i providers, 5,000 callers are served for about ten times the cost of 500",
    // It judges counts, and not the speed of the machine.
    { timeout: 400_000 },
    async ([permits, providers]) => {
      // A hand-off costs more between providers than within one. A large crowd always alternates between them, but a
      // small one that comes in one tick may queue provider by provider, and would then be too cheap a yardstick.
      const few = await serve(server, 500, permits, providers, providers > 1);
      const many = await serve(server, 5_000, permits, providers);
      for (const kind of Object.keys(few)) expect(many[kind] / few[kind], kind).toBeLessThan(15);
    },
  );
}
