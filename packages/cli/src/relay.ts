import { hostClock, PASSED_ON, SWEEP } from "./stop.js";

/** How long the wrapper may take to report a signal. */
const REPORT = 1_000;

/**
 * Decides, in the guardian, which of the wrapper's signals the command still needs. Node cannot tell who sent a
 * signal, or to whom. But nobody aims at the guardian: what it hears went to a whole group or service, and so has
 * reached the command already.
 */
export class Relay {
  readonly #heard = new Map<NodeJS.Signals, number>();
  readonly #pending = new Set<NodeJS.Signals>();

  constructor() {
    for (const name of PASSED_ON) process.on(name, () => this.#heard.set(name, hostClock()));
  }

  /** The first signal that this process has had. */
  get first(): NodeJS.Signals | undefined {
    return [...this.#heard.keys()][0];
  }

  /** Calls `deliver` unless the signal went to everyone. Repeats merge, as those of a pending signal do. */
  offer(name: NodeJS.Signals, deliver: () => void): void {
    if (this.#pending.has(name)) return;
    this.#pending.add(name);
    const since = hostClock() - REPORT;
    const decide = () => {
      this.#pending.delete(name);
      if ((this.#heard.get(name) ?? -Infinity) < since) deliver();
    };
    // After a pause, timers run before the signals that came during it.
    setTimeout(() => setImmediate(decide), SWEEP);
  }
}
