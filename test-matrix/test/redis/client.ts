import { Redis } from "ioredis";
import { onTestFinished } from "vitest";

/** A plain client, for looking at a server from outside. */
export function clientOf({ host, port }, options = {}, Client = Redis) {
  const client = new Client({ host, port, ...options }).on("error", () => {});
  onTestFinished(() => client.disconnect());
  return client;
}
