import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";

type Actions = Record<string, (...args: never[]) => unknown>;

/** A real process, which runs a module that calls `serve`. */
export class Child<A extends Actions> {
  readonly #process: ChildProcess;
  readonly exited: Promise<unknown[]>;
  readonly pid: number;

  constructor(module: string, execArgv: string[] = []) {
    this.#process = fork(module, { serialization: "advanced", execArgv });
    this.exited = once(this.#process, "exit");
    this.pid = this.#process.pid as number;
  }

  /** Has the process do one thing, and one at a time. */
  async call<K extends keyof A & string>(
    action: K,
    ...args: Parameters<A[K]>
  ): Promise<Awaited<ReturnType<A[K]>>> {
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

  freeze(): void {
    this.#process.kill("SIGSTOP");
  }

  resume(): void {
    this.#process.kill("SIGCONT");
  }

  async kill(): Promise<void> {
    this.#process.kill("SIGKILL");
    await this.exited;
  }
}

/** The child's side. */
export function serve(actions: Actions): void {
  process.on("message", async ({ action, args }: { action: string; args: never[] }) => {
    try {
      process.send?.({ result: await actions[action]?.(...args) });
    } catch (error) {
      process.send?.({ error: String(error) });
    }
  });
}
