import { exchangeText, ServerNode, until } from "./node.js";
import { PeerLinks } from "./peer-links.js";
import { freePorts, HOST } from "./ports.js";
import { classPath } from "./programs.js";
import { hostList, type Topology, type TopologyOptions, topology } from "./topology.js";

const JVM =
  "-Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dznode.container.checkIntervalMs=300 -Dznode.container.maxPerMinute=6000000";

/** One server, or an ensemble of three. `args` go to the JVM. */
export async function startZooKeeper(size: 1 | 3, options: TopologyOptions): Promise<Topology> {
  const clientPorts = await freePorts(size);
  // views[a][b]: the quorum and election ports at which a reaches b. For b itself they are the real ones.
  const views = await Promise.all(clientPorts.map(() => Promise.all(clientPorts.map(() => freePorts(2)))));
  const port = (from: number, to: number, kind: number) => views[from]?.[to]?.[kind] as number;
  const links = new PeerLinks();
  for (const from of clientPorts.keys()) {
    for (const to of [...clientPorts.keys()].filter((to) => to !== from)) {
      // A server opens an election by giving its own address, which the other would then dial directly.
      const [real, linked] = [`${HOST}:${port(from, from, 1)}`, `${HOST}:${port(to, from, 1)}`];
      const greet = (bytes: Buffer) => ({
        from,
        greeting: Buffer.from(bytes.toString("latin1").replace(real, linked), "latin1"),
      });
      for (const kind of [0, 1]) await links.add(port(from, to, kind), to, port(to, to, kind), greet);
    }
  }

  const mode = async (clientPort: number) =>
    /Mode: (\w+)/.exec(await exchangeText(clientPort, "srvr").catch(() => ""))?.[1];
  const nodes = clientPorts.map((clientPort, self) => {
    const peers = clientPorts.map(
      (_, to) => `server.${to + 1}=${HOST}:${port(self, to, 0)}:${port(self, to, 1)}`,
    );
    const settings = [
      `dataDir=data clientPortAddress=${HOST} clientPort=${clientPort} maxClientCnxns=0 forceSync=no`,
      "maxSessionTimeout=60000 admin.enableServer=false 4lw.commands.whitelist=srvr,mntr",
      size === 1
        ? "tickTime=100 minSessionTimeout=200"
        : `tickTime=500 initLimit=10 syncLimit=4 ${peers.join(" ")}`,
    ];
    const main = `org.apache.zookeeper.server.${size === 1 ? "ZooKeeperServerMain" : "quorum.QuorumPeerMain"}`;
    return new ServerNode({
      program: "zookeeper",
      port: clientPort,
      files: {
        "zoo.cfg": settings.join(" ").replaceAll(" ", "\n"),
        "data/myid": String(self + 1),
        ...options.files,
      },
      command: () => [
        "java",
        ...JVM.split(" "),
        ...(options.args ?? []),
        "-cp",
        classPath(),
        main,
        "zoo.cfg",
      ],
      ready: async () => (await mode(clientPort)) !== undefined,
    });
  });
  await Promise.all(nodes.map((node) => node.start()));

  const leader = async () =>
    nodes[(await Promise.all(clientPorts.map(mode))).findIndex((role) => role && role !== "follower")];
  return topology(nodes, (via) => `zookeeper://${hostList(nodes.map(via))}`, {
    leader: () => until("a ZooKeeper leader", leader),
    isolate: size === 1 ? undefined : (node) => links.isolate(node && nodes.indexOf(node)),
    onStop: () => links.close(),
  });
}
