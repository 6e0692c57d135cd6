import { fork } from "node:child_process";
import { once } from "node:events";
import type { Actions } from "./worker.js";

/** A real process with a provider of its own. */
export class Child {
  readonly #process = fork(require.resolve("./worker.js"), { serialization: "advanced", execArgv: [] });
  readonly exited = once(this.#process, "exit");
  readonly pid = this.#process.pid as number;

  /** Has the process do one thing. */
  async call<K extends keyof Actions>(
    action: K,
    ...args: Parameters<Actions[K]>
  ): Promise<Awaited<ReturnType<Actions[K]>>> {
    this.#process.send({ action, args });
    const died = this.exited.then(() => [{ error: "the process ended" }]);
    const [{ result, error }] = await Promise.race([once(this.#process, "message"), died]);
    if (error) throw new Error(`In a child process, ${action} failed: ${error}`);
    return result;
  }

  /** Closes the channel, so that only the library can keep the process alive. */
  letGo(): void {
    this.#process.disconnect();
  }

  resume(): void {
    this.#process.kill("SIGCONT");
  }

  async kill(): Promise<void> {
    this.#process.kill("SIGKILL");
    await this.exited;
  }
}
