import type { IDuplexStream, IWatchRequest, IWatchResponse } from "etcd3";
import type { Members } from "./members.js";

type Stream = IDuplexStream<IWatchRequest, IWatchResponse>;

/** A wish to hear when one key is deleted. */
export interface Watch {
  readonly key: Buffer;
  /** The revision at which the key was seen. */
  readonly seenAt: bigint;
  readonly wake: () => void;
  state: "asked" | "live" | "over";
  id?: string;
}

/** How long after a broken stream its waiters are woken, and so open another. */
const RETRY = 50;

/** All of a driver's watches, on one stream. It never resumes: whatever goes wrong, waiters just read again. */
export class Watcher {
  #stream: Promise<Stream> | undefined;
  /** The server confirms watches in the order in which they were asked for. */
  #asked: Watch[] = [];
  readonly #live = new Map<string, Watch>();

  constructor(
    private readonly members: Members,
    private readonly requestTimeout: number,
  ) {
    members.onChange = () => this.reset();
  }

  watch(key: Buffer, seenAt: bigint, wake: () => void): Watch {
    const watch: Watch = { key, seenAt, wake, state: "asked" };
    this.#asked.push(watch);
    this.#stream ??= this.#open();
    // From now, not from `seenAt`: etcd serves a watch that starts in the past only every 100 ms, and a
    // compaction can swallow its event. The confirmation shows whether anything happened in between.
    this.#write({ create_request: { key, filters: ["Noput"] } });
    return watch;
  }

  cancel(watch: Watch): void {
    watch.state = "over";
    if (watch.id !== undefined && this.#live.delete(watch.id))
      this.#write({ cancel_request: { watch_id: watch.id } });
  }

  /** Ends the stream and every watch. */
  reset(): void {
    this.#stream?.then((stream) => stream.cancel()).catch(() => {});
    this.#stream = undefined;
    const watches = [...this.#asked, ...this.#live.values()].filter((watch) => watch.state !== "over");
    this.#asked = [];
    this.#live.clear();
    for (const watch of watches) watch.state = "over";
    setTimeout(() => {
      for (const watch of watches) watch.wake();
    }, RETRY).unref();
  }

  #open(): Promise<Stream> {
    const bound = { deadline: performance.now() + this.requestTimeout };
    const opening = this.members.call(bound, (client) => client.watchClient.watch());
    const broken = () => this.#stream === opening && this.reset();
    opening.then((stream) => {
      stream.on("error", broken).on("end", broken);
      stream.on("data", (response) => this.#stream === opening && this.#receive(response));
    }, broken);
    return opening;
  }

  #write(request: IWatchRequest): void {
    this.#stream?.then((stream) => stream.write(request)).catch(() => {});
  }

  #receive({ created, canceled, watch_id, header }: IWatchResponse): void {
    // A refusal, as when the stream's auth token has expired. The waiters' reads will get a new one.
    if (created && canceled) {
      this.reset();
      return;
    }
    const watch = created ? this.#asked.shift() : this.#live.get(watch_id);
    if (!watch) return;
    if (created) {
      watch.id = watch_id;
      this.#live.set(watch_id, watch);
      if (watch.state === "over") {
        this.cancel(watch);
        return;
      }
      watch.state = "live";
      if (BigInt(header.revision) === watch.seenAt) return;
    } else this.cancel(watch);
    watch.wake();
  }
}
