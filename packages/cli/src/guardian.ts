// A process of its own, which stops the command when `lockwright run` has been killed or frozen and cannot.
import { hostClock, stop } from "./stop.js";

/** What the wrapper keeps sending while the command runs, and "done" when it has ended. */
export type Order = { target: number; validUntil: number; grace: number } | "done";

let order: Order = "done";
let timer: NodeJS.Timeout | undefined;
let stopping = false;

async function intervene(): Promise<void> {
  if (stopping) return;
  stopping = true;
  if (order !== "done") {
    if (process.connected) process.send?.("stopping", () => {});
    await stop(order.target, Math.min(order.grace, order.validUntil + order.grace - hostClock()));
  }
  process.exit();
}

process.on("message", (next: Order) => {
  if (stopping) return;
  order = next;
  clearTimeout(timer);
  if (next !== "done") timer = setTimeout(intervene, next.validUntil - hostClock());
});
process.on("disconnect", intervene);
// A supervisor may signal every process of a service; this one must last as long as the command does.
for (const name of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(name, () => {});
process.send?.("ready", () => {});
