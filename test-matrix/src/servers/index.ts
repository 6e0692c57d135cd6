import { startEtcd } from "./etcd.js";
import { startCluster, startRedis, startRedlock, startSentinel } from "./redis.js";
import type { Topology, TopologyOptions } from "./topology.js";
import { startZooKeeper } from "./zookeeper.js";

export { startMariaDb, startPostgres } from "./databases.js";
export { exchangeText, type ServerNode, until } from "./node.js";
export { freePort } from "./ports.js";
export { CURATOR, classPath, isInstalled } from "./programs.js";
export { redisCommand } from "./redis.js";
export type { Topology, TopologyOptions };

const STARTERS = {
  redis: startRedis,
  "redis-sentinel": startSentinel,
  "redis-cluster": startCluster,
  redlock: startRedlock,
  etcd: (options: TopologyOptions) => startEtcd(1, options),
  "etcd-cluster": (options: TopologyOptions) => startEtcd(3, options),
  zookeeper: (options: TopologyOptions) => startZooKeeper(1, options),
  "zookeeper-ensemble": (options: TopologyOptions) => startZooKeeper(3, options),
};

export type TopologyName = keyof typeof STARTERS;
export const TOPOLOGIES = Object.keys(STARTERS) as TopologyName[];

export function startTopology(name: TopologyName, options: TopologyOptions = {}): Promise<Topology> {
  return STARTERS[name](options);
}
