import { ServerNode, until } from "./node.js";
import { PeerLinks } from "./peer-links.js";
import { freePorts, HOST } from "./ports.js";
import { hostList, type Topology, type TopologyOptions, topology } from "./topology.js";

async function get(port: number, path: string): Promise<string> {
  return (await fetch(`http://${HOST}:${port}${path}`, { signal: AbortSignal.timeout(1_500) })).text();
}

/** One member, or three. Unless they are `stock`, elections are quick, which also allows leases of one second. */
export async function startEtcd(size: 1 | 3, options: TopologyOptions): Promise<Topology> {
  const members = await Promise.all(
    Array.from({ length: size }, async () => {
      const [client, peer, advertised, metrics] = (await freePorts(4)) as [number, number, number, number];
      return { client, peer, advertised, metrics };
    }),
  );
  const links = new PeerLinks();
  for (const [index, { advertised, peer }] of members.entries()) {
    await links.add(advertised, index, peer, (greeting) => {
      // A member gives the address that it advertises with every request to a peer.
      const from = members.findIndex((member) =>
        greeting.includes(`X-Peerurls: http://${HOST}:${member.advertised}`),
      );
      return { from: from < 0 ? undefined : from, greeting };
    });
  }

  const cluster = members.map(({ advertised }, index) => `m${index}=http://${HOST}:${advertised}`).join();
  const tls = "--cert-file server.crt --key-file server.key --trusted-ca-file ca.crt --client-cert-auth";
  const quick =
    size === 1
      ? "--heartbeat-interval 10 --election-timeout 100"
      : "--heartbeat-interval 50 --election-timeout 500";
  const nodes = members.map(({ client, peer, advertised, metrics }, index) => {
    const url = `${options.tls ? "https" : "http"}://${HOST}:${client}`;
    const flags = [
      `--name m${index} --data-dir data --initial-cluster ${cluster}`,
      `--listen-client-urls ${url} --advertise-client-urls ${url} --listen-metrics-urls http://${HOST}:${metrics}`,
      `--listen-peer-urls http://${HOST}:${peer} --initial-advertise-peer-urls http://${HOST}:${advertised}`,
      ...(options.stock ? [] : [quick]),
      ...(options.tls ? [tls] : []),
    ];
    return new ServerNode({
      program: "etcd",
      port: client,
      files: options.files,
      command: () => [options.binary ?? "etcd", ...flags.join(" ").split(" "), ...(options.args ?? [])],
      ready: async () => (await get(metrics, "/health")).includes('"true"'),
    });
  });
  await Promise.all(nodes.map((node) => node.start()));

  const leads = async ({ metrics }: { metrics: number }) =>
    /^etcd_server_is_leader 1/m.test(await get(metrics, "/metrics").catch(() => ""));
  return topology(nodes, (via) => `etcd://${hostList(nodes.map(via))}`, {
    leader: () =>
      until("an etcd leader", async () => nodes[(await Promise.all(members.map(leads))).indexOf(true)]),
    ttl: options.stock ? 2_000 : undefined,
    isolate: size === 1 ? undefined : (node) => links.isolate(node && nodes.indexOf(node)),
    onStop: () => links.close(),
  });
}

/** The namespaces of the conformance suite, and the default one with those that start like it. */
const PREFIXES = ["conformance-", "lockwright"];

/** Members that check logins. The URL's user may only read and write under some prefixes; root's password is "root". */
export async function startEtcdWithPrefixRole(options: TopologyOptions, size: 1 | 3 = 1): Promise<Topology> {
  const args = [...(options.stock ? [] : ["--bcrypt-cost", "4"]), ...(options.args ?? [])];
  const cluster = await startEtcd(size, { ...options, args });
  const { Etcd3 } = require("etcd3") as typeof import("etcd3");
  const admin = new Etcd3({ hosts: hostList(cluster.endpoints).split(",") });
  try {
    await (await admin.user("root").create("root")).addRole(await admin.role("root").create());
    const role = await admin.role("locks").create();
    for (const prefix of PREFIXES)
      await role.grant({ permission: "Readwrite", range: admin.range({ prefix }) });
    await (await admin.user("app").create("app-s3cret")).addRole(role);
    await admin.auth.authEnable();
  } catch (error) {
    await cluster.stop();
    throw error;
  } finally {
    admin.close();
  }
  const asApp = (url: string) => url.replace("://", "://app:app-s3cret@");
  return { ...cluster, url: asApp(cluster.url), route: (via) => asApp(cluster.route(via)) };
}

/** One member behind etcd's gRPC proxy, which is all that clients see. */
export async function startEtcdProxy(options: TopologyOptions): Promise<Topology> {
  const member = await startEtcd(1, options);
  const [port] = (await freePorts(1)) as [number];
  const flags = `grpc-proxy start --endpoints ${hostList(member.endpoints)} --listen-addr ${HOST}:${port} --advertise-client-url ${HOST}:${port} --data-dir data`;
  const proxy = new ServerNode({
    program: "etcd",
    port,
    command: () => [options.binary ?? "etcd", ...flags.split(" ")],
    ready: async () => (await get(port, "/health")).includes('"true"'),
  });
  await proxy.start();
  return topology(member.nodes, (via) => `etcd://${hostList([via(proxy)])}`, {
    endpoints: [{ host: HOST, port }],
    ttl: 5_000,
    helpers: [proxy],
    onStop: member.stop,
  });
}
