import { createHash } from "node:crypto";

/** A Lua script. Users' text reaches one only through KEYS and ARGV. */
export interface Script {
  readonly source: string;
  readonly sha: string;
}

export function script(source: string): Script {
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}
