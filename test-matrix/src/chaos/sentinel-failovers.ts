import { Redis } from "ioredis";
import type { RecordedFault } from "lockwright/conformance";
import { hostClock } from "../figures.js";
import type { Topology } from "../servers/index.js";

/**
 * Reports each failover that a Sentinel topology carries out, until the returned function is called. The schedule of
 * faults does not foretell them: a sentinel may doubt a primary that is well, even one that has just been promoted.
 */
export async function watchFailovers(
  { url, nodes, endpoints }: Topology,
  report: (fault: RecordedFault) => void,
): Promise<() => void> {
  const sentinels = url.startsWith("redis+sentinel") ? endpoints.slice(nodes.length) : [];
  const clients = sentinels.map(({ host, port }) => {
    let start = hostClock();
    // Only the sentinel that leads a failover announces these two steps.
    return new Redis(port, host).on("message", (step) => {
      if (step === "+selected-slave") start = hostClock();
      else report({ kind: "Sentinel failover", losesData: true, start, end: hostClock() });
    });
  });
  await Promise.all(clients.map((client) => client.subscribe("+selected-slave", "+failover-end")));
  return () => {
    for (const client of clients) client.disconnect();
  };
}
