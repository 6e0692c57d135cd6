import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { startEtcdWithPrefixRole } from "../../dist/servers/etcd.js";
import { build } from "../../dist/servers/index.js";
import { certificates, start } from "../processes.js";
import { open, serverForTest, times } from "../support.js";
import { clientOf, doctor, moveLeader, ROOT } from "./support.js";

const binary = build("etcd35");
const leasesOn = async (client) =>
  new Set((await client.getAll().prefix("lockwright/").exec()).kvs.map(({ lease }) => lease));

test("2,000 locks of a user with a prefix role outlive a change of leader, and doctor finds nothing", async () => {
  const cluster = await startEtcdWithPrefixRole({ binary, stock: true }, 3);
  onTestFinished(cluster.stop);
  const locks = await open(cluster.url, { ttl: "10s" });
  const held = await Promise.all(times(2_000, (index) => locks.acquire(`n${index}`)));
  await moveLeader(cluster, ROOT);
  await sleep(12_000);
  expect(held.filter((lock) => lock.held)).toHaveLength(2_000);
  expect(await clientOf(cluster.nodes[0], ROOT).getAll().prefix("lockwright/").count()).toBe(2_000);
  expect(await doctor(cluster.url)).toContain("No risky settings");
}, 120_000);

test("a lock outlives the lease that a deposed leader knew, on a version with etcd's partial fix too", async () => {
  const cluster = await serverForTest("etcd-cluster", { binary });
  const client = clientOf(cluster.nodes[0]);
  const lock = await (await open(cluster.url, { ttl: "3s" })).acquire("a");
  const [old] = await leasesOn(client);
  await sleep(1_500);
  await moveLeader(cluster);
  await sleep(2_500);
  // A frozen leader does this only now and then.
  await client.leaseClient.leaseRevoke({ ID: old });
  expect(await lock.release()).toBe(true);
});

test("an auth token that expires between renewals raises no alarm", async () => {
  const { url } = await serverForTest("etcd-role", { binary, args: ["--auth-token-ttl", "1"] });
  const events = [];
  const locks = await open(url, { ttl: "9s", onEvent: ({ type }) => events.push(type) });
  const lock = await locks.acquire("a");
  await sleep(10_000);
  expect(await lock.release()).toBe(true);
  expect(events).toContain("acquired");
  expect(events).not.toContain("renewal-failed");
});

test("on Node 26 an IP address connects over TLS, and is still verified", async () => {
  const { files, query } = certificates();
  const { url } = await serverForTest("etcd", { tls: true, files });
  const program = `require("lockwright").connect(process.argv[1]).then(
    (locks) => locks.withLock("a", () => console.log("held")).then(() => locks.close()),
    (error) => console.log(error.message))`;
  const run = (more) => start(build("node26"), ["-e", program, `${url}?${query}${more}`]).ended;
  expect(await run("")).toEqual({ code: 0, stdout: "held\n", stderr: "" });
  expect((await run("&tlsServername=127.0.0.9")).stdout).toMatch(/127\.0\.0\.9 is not in the cert/);
});
