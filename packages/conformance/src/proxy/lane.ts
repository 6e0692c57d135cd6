import type { Socket } from "node:net";

/**
 * One direction of one connection. Whatever passes keeps its order, the end of the stream included, so a
 * fault looks to both sides like something that TCP could have done.
 */
export class Lane {
  /** Milliseconds added to what enters from now on. */
  delay = 0;
  /** A `held` lane keeps what enters for later; a `dead` one loses it, and never opens again. */
  #state: "open" | "held" | "dead" = "open";
  readonly #queue: { due: number; chunk: Buffer | "end" }[] = [];
  readonly #to: Socket;
  #timer: NodeJS.Timeout | undefined;

  constructor(to: Socket) {
    this.#to = to;
  }

  /** Bytes that have entered and not left. */
  get backlog(): number {
    return this.#queue.reduce((sum, { chunk }) => sum + (chunk === "end" ? 0 : chunk.length), 0);
  }

  push(chunk: Buffer | "end"): void {
    if (this.#state === "dead") return;
    this.#queue.push({ due: this.delay && performance.now() + this.delay, chunk });
    if (!this.#timer) this.#flush();
  }

  hold(): void {
    if (this.#state === "open") this.#state = "held";
  }

  open(): void {
    if (this.#state === "held") this.#state = "open";
    this.#flush();
  }

  kill(): void {
    this.#state = "dead";
    this.#queue.length = 0;
    clearTimeout(this.#timer);
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (let next = this.#queue[0]; next && this.#state === "open"; next = this.#queue[0]) {
      const early = next.due && next.due - performance.now();
      if (early > 0) {
        this.#timer = setTimeout(() => this.#flush(), early);
        return;
      }
      this.#queue.shift();
      if (!this.#to.writable) continue;
      if (next.chunk === "end") this.#to.end();
      else this.#to.write(next.chunk);
    }
  }
}
