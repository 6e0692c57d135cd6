import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { type Lock, LockLostError } from "lockwright";
import { Exit } from "./exit.js";
import type { Order } from "./guardian.js";
import { tell } from "./output.js";
import { hostClock, signal, stop } from "./stop.js";

export const PASSED_ON = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;

/** The status that a shell reports for a process ended by this signal. */
export function statusFor(name: NodeJS.Signals): number {
  return 128 + constants.signals[name];
}

/** Runs a command for as long as the lock is held, and resolves to its exit status. */
export async function supervise(
  [file = "", ...args]: string[],
  lock: Lock,
  cancelled: AbortSignal,
): Promise<number> {
  const guardian = fork(require.resolve("./guardian.js"), {
    detached: true,
    stdio: ["ignore", "ignore", "ignore", "ipc"],
    env: {},
    execArgv: [],
  });
  const command = (order: Order) => guardian.connected && guardian.send(order, () => {});
  try {
    const [greeting] = await Promise.race([once(guardian, "message"), once(guardian, "exit")]);
    if (greeting !== "ready") throw new Error("the guardian process did not start");
    cancelled.throwIfAborted();
    lock.assertHeld();

    // Node can give a child its own process group only in a new session, which has no terminal.
    const onTerminal = [0, 1, 2].some((fd) => isatty(fd));
    const env = { ...process.env, LOCKWRIGHT_TOKEN: String(lock.token) };
    const child = spawn(file, args, { stdio: "inherit", detached: !onTerminal, env });
    if (child.pid === undefined) return cannotStart(file, (await once(child, "error"))[0]);
    const target = onTerminal ? child.pid : -child.pid;
    // Half of the margin between the end of validity and the earliest expiry.
    const grace = lock.ttl / 20;
    const report = () => lock.held && command({ target, grace, validUntil: hostClock() + lock.remaining });
    report();
    const reports = setInterval(report, grace);

    let stopped: Promise<void> | undefined;
    const halt = () => {
      stopped ??= stop(target, grace);
    };
    lock.signal.addEventListener("abort", halt);
    guardian.on("message", halt);
    // The terminal itself sends these two to the child.
    const passOn = (name: NodeJS.Signals) => (onTerminal && /INT|QUIT/.test(name)) || signal(target, name);
    for (const name of PASSED_ON) process.on(name, passOn);

    const [code, killedBy] = await once(child, "exit");
    clearInterval(reports);
    for (const name of PASSED_ON) process.off(name, passOn);
    const held = lock.held;
    lock.signal.removeEventListener("abort", halt);
    await stopped;
    if (stopped && held) {
      throw new LockLostError("This process was paused, so the command was stopped.", {
        reason: "expired",
        lockName: lock.name,
      });
    }
    return code ?? statusFor(killedBy);
  } finally {
    if (guardian.connected) guardian.send("done", () => guardian.connected && guardian.disconnect());
    guardian.unref();
  }
}

function cannotStart(file: string, { code }: NodeJS.ErrnoException): number {
  tell(`${JSON.stringify(file)}: ${code === "ENOENT" ? "command not found" : `cannot be run (${code})`}`);
  return code === "ENOENT" ? Exit.notFound : Exit.cannotRun;
}
