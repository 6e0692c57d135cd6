import { ServerNode, until } from "./node.js";
import { PeerLinks } from "./peer-links.js";
import { freePorts, HOST } from "./ports.js";
import { hostList, type Topology, type TopologyOptions, topology } from "./topology.js";

async function get(port: number, path: string): Promise<string> {
  return (await fetch(`http://${HOST}:${port}${path}`, { signal: AbortSignal.timeout(1_500) })).text();
}

/** One member, or three. Either grants leases of one second. */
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
  const nodes = members.map(({ client, peer, advertised, metrics }, index) => {
    const url = `${options.tls ? "https" : "http"}://${HOST}:${client}`;
    const flags = [
      `etcd --name m${index} --data-dir data --initial-cluster ${cluster}`,
      `--listen-client-urls ${url} --advertise-client-urls ${url} --listen-metrics-urls http://${HOST}:${metrics}`,
      `--listen-peer-urls http://${HOST}:${peer} --initial-advertise-peer-urls http://${HOST}:${advertised}`,
      size === 1
        ? "--heartbeat-interval 10 --election-timeout 100"
        : "--heartbeat-interval 50 --election-timeout 500",
      `--pre-vote${options.tls ? ` ${tls}` : ""}`,
    ];
    return new ServerNode({
      program: "etcd",
      port: client,
      files: options.files,
      command: () => [...flags.join(" ").split(" "), ...(options.args ?? [])],
      ready: async () => (await get(metrics, "/health")).includes('"true"'),
    });
  });
  await Promise.all(nodes.map((node) => node.start()));

  const leads = async ({ metrics }: { metrics: number }) =>
    /^etcd_server_is_leader 1/m.test(await get(metrics, "/metrics").catch(() => ""));
  return topology(nodes, (via) => `etcd://${hostList(nodes.map(via))}`, {
    leader: () =>
      until("an etcd leader", async () => nodes[(await Promise.all(members.map(leads))).indexOf(true)]),
    isolate: size === 1 ? undefined : (node) => links.isolate(node && nodes.indexOf(node)),
    onStop: () => links.close(),
  });
}
