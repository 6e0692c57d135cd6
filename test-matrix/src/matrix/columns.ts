import { isInstalled, TOPOLOGIES, type TopologyName } from "../servers/index.js";

/** One deployment in the matrix. */
export interface Column {
  label: string;
  /** Undefined for memory://, which has no server. */
  topology?: TopologyName;
  binary?: string;
  /** Why it cannot be run on this machine. */
  missing?: string;
}

function otherBuild(label: string, variable: string, binary: string | undefined): Column {
  const found = binary !== undefined && isInstalled({ sign: binary, folders: [] });
  return { label, topology: "redis", binary, missing: found ? undefined : `${variable} names no server` };
}

export const COLUMNS: Column[] = [
  { label: "memory" },
  ...TOPOLOGIES.map((topology) => ({ label: topology, topology })),
  otherBuild("Redis 6", "LOCKWRIGHT_REDIS6", process.env.LOCKWRIGHT_REDIS6),
  otherBuild("Redis 8", "LOCKWRIGHT_REDIS8", process.env.LOCKWRIGHT_REDIS8),
  otherBuild("Valkey", "LOCKWRIGHT_VALKEY", process.env.LOCKWRIGHT_VALKEY ?? "valkey-server"),
];
