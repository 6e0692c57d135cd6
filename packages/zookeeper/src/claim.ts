import {
  type Attempt,
  type Claim,
  type ClaimRequest,
  type Exchange,
  judge,
  RefusedError,
} from "lockwright/driver";
import { inOrder, LAST_SEQUENCE } from "./layout.js";
import { barrier, Code, create, getChildren, getData, remove } from "./requests.js";
import type { ZooKeeperSession } from "./session.js";
import { ensureRoot, missingChroot } from "./tree.js";
import type { Reply, Wire } from "./wire.js";

/** An ephemeral sequential node under the name's. */
export class ZooKeeperClaim implements Claim {
  /** The socket on which the server will report that the node is gone. */
  watchedOn: Wire | undefined;
  /** `uncertain`: a create went out, and its reply has not come. */
  #node: "none" | "uncertain" | { path: string; token: bigint } = "none";
  #waiting: { wire: Wire; paths: string[]; wake: () => void } | "no" | "never again" = "no";

  constructor(
    private readonly session: ZooKeeperSession,
    readonly request: ClaimRequest,
  ) {}

  async attempt(exchange: Exchange): Promise<Attempt> {
    const wire = await this.session.connection.wire(exchange);
    const queue = inOrder(await this.#join(wire, exchange));
    const own = this.#node;
    const place = queue.findIndex(({ node }) => typeof own === "object" && own.path.endsWith(`/${node}`));
    if (typeof own !== "object" || place < 0) return { status: "void" };
    if ((queue[place]?.sequence ?? 0) >= LAST_SEQUENCE) {
      // The parent goes as soon as it is empty, and the count starts again.
      await Promise.all([wire.send(remove(own.path)), wire.send(remove(this.#parent))]);
      const cause = new RefusedError(
        "this name has used up ZooKeeper's sequence numbers; it recovers once its queue is empty",
      );
      return { status: "void", cause };
    }

    const verdict = judge(this.request, queue.slice(0, place));
    this.#await(wire, verdict.status === "blocked" && this.request.waits ? verdict.blockers : []);
    if (verdict.status === "granted") return { status: "granted", token: own.token };
    if (verdict.status === "conflict") return verdict;
    // A watch cannot be lost without the socket; asking now and then finds a socket that died in silence.
    return { status: "queued", recheckIn: place <= this.request.permits ? 1_000 : 10_000 };
  }

  async release(exchange: Exchange): Promise<boolean> {
    this.#stopWaiting();
    this.#waiting = "never again";
    if (this.#node === "none" || this.session.connection.state !== "usable") return false;
    const wire = await this.session.connection.wire(exchange);
    const node = this.#node;
    const paths = typeof node === "object" ? [node.path] : (await this.#search(wire)).own;
    const replies = await Promise.all(paths.map((path) => wire.send(remove(path))));
    return replies.some(({ code }) => code === Code.ok);
  }

  /** Checks that the node is there, and has the server report when it is not. */
  async verify(wire: Wire): Promise<void> {
    if (typeof this.#node !== "object") return;
    const { path } = this.#node;
    const changed = () => {
      this.watchedOn = undefined;
      if (!wire.ended && this.#waiting !== "never again") this.verify(wire).catch(() => {});
    };
    this.watchedOn = wire;
    wire.listen(path, changed);
    if ((await wire.send(getData(path, true))).code === Code.ok) return;
    wire.unlisten(path, changed);
    this.request.lose();
  }

  async getMemo(exchange: Exchange): Promise<string | null> {
    return this.session.memos.get(await this.session.connection.wire(exchange), this.request.name);
  }

  async setMemo(value: string | null, keepFor: number | undefined, exchange: Exchange): Promise<boolean> {
    const wire = await this.session.connection.wire(exchange);
    if (typeof this.#node !== "object") return false;
    return this.session.memos.set(wire, this.request.name, this.#node.path, value, keepFor);
  }

  get #parent(): string {
    return this.session.tree.layout.queue(this.request.name);
  }

  /** Makes the node unless it may have been made, and lists the queue. */
  async #join(wire: Wire, exchange: Exchange): Promise<string[]> {
    const parent = this.#parent;
    if (typeof this.#node === "object") return children(await wire.send(getChildren(parent)));
    if (this.#node === "uncertain") {
      // If it is not there, the claim is void and the next has another id: one id never has two nodes.
      const { all, own } = await this.#search(wire);
      const [path] = own;
      const found = path && (await wire.send(getData(path)));
      if (found && found.code === Code.ok)
        this.#node = { path, token: found.payload.stat.czxid.readBigInt64BE() };
      return all;
    }

    const { tree } = this.session;
    const stem = `${parent}/${tree.layout.stem(this.request)}`;
    // The parent is a container, so it can be missing at first and can vanish at any time.
    for (
      let cold = false;
      this.#waiting !== "never again" && performance.now() < exchange.deadline;
      cold = true
    ) {
      this.#node = "uncertain";
      const [container, created, listed] = await Promise.all([
        cold ? wire.send(create(parent, "container", tree.acls)) : undefined,
        wire.send(create(stem, "ephemeral sequential", tree.acls, Buffer.from(this.request.owner))),
        wire.send(getChildren(parent)),
      ]);
      if (created.code === Code.ok) {
        // A write's reply carries the zxid of that write, which is the node's czxid.
        this.#node = { path: created.payload.path, token: created.zxid.readBigInt64BE() };
        return children(listed);
      }
      this.#node = "none";
      if (container?.code !== Code.noNode) continue;
      if (tree.layout.root === tree.layout.chroot) throw missingChroot(tree.layout);
      await ensureRoot(wire, tree);
    }
    return [];
  }

  async #search(wire: Wire): Promise<{ all: string[]; own: string[] }> {
    const parent = this.#parent;
    const [, listed] = await Promise.all([wire.send(barrier()), wire.send(getChildren(parent))]);
    const stem = this.session.tree.layout.stem(this.request);
    const all = children(listed);
    return { all, own: all.filter((node) => node.startsWith(stem)).map((node) => `${parent}/${node}`) };
  }

  /** Has the claim woken when one of these goes. */
  #await(wire: Wire, blockers: { node: string }[]): void {
    this.#stopWaiting();
    if (blockers.length === 0 || this.#waiting === "never again") return;
    const wake = () => this.request.wake();
    const paths = blockers.map(({ node }) => `${this.#parent}/${node}`);
    this.#waiting = { wire, paths, wake };
    for (const path of paths) {
      wire.listen(path, wake);
      // A node that we may not read cannot be watched, which leaves the slow poll.
      const missed = (error: Error) => error instanceof RefusedError || wake();
      wire.send(getData(path, true)).then(({ code }) => code === Code.ok || wake(), missed);
    }
  }

  #stopWaiting(): void {
    if (typeof this.#waiting !== "object") return;
    const { wire, paths, wake } = this.#waiting;
    for (const path of paths) wire.unlisten(path, wake);
    this.#waiting = "no";
  }
}

function children({ code, payload }: Reply): string[] {
  return code === Code.ok ? payload.children : [];
}
