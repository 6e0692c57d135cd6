import { child } from "./layout.js";
import {
  Code,
  create,
  EMPTY,
  getChildren,
  getData,
  multi,
  Op,
  remove,
  type Step,
  touch,
} from "./requests.js";
import { ensureRoot, type Tree } from "./tree.js";
import type { Wire } from "./wire.js";

const SWEEP_PAUSE = 1_000;
const LONGEST_SLEEP = 3_600_000;
const SWEEP_BATCH = 200;

/**
 * Memos, and the removal of expired ones, which ZooKeeper does not do by default. Each memo that expires is
 * noted in an index under a time soon after, so a sweep reads only what is due.
 */
export class Memos {
  #sweep: { at: number; timer: NodeJS.Timeout } | "not started" | "idle" | "closed" = "not started";

  constructor(
    private readonly tree: Tree,
    /** A socket for sweeping, which outlives any one lock. */
    private readonly sweepWire: () => Promise<Wire>,
  ) {}

  async get(wire: Wire, name: string): Promise<string | null> {
    if (this.#sweep === "not started") this.#sweepIn(SWEEP_PAUSE);
    const memo = await read(wire, this.tree.layout.memo(name));
    if (!memo) return null;
    return memo.expiresAt === Infinity || memo.expiresAt > (await this.#clock(wire)) ? memo.value : null;
  }

  /** `holder` is the node whose presence the server checks in the same transaction. */
  async set(
    wire: Wire,
    name: string,
    holder: string,
    value: string | null,
    keepFor?: number,
  ): Promise<boolean> {
    const { layout, acls } = this.tree;
    const path = layout.memo(name);
    let expiresAt = 0;
    if (value !== null && keepFor !== undefined) {
      expiresAt = (await this.#clock(wire)) + keepFor;
      // A power of two near a sixteenth of keepFor keeps the index short, whatever the number of memos.
      const step = 2 ** Math.max(8, Math.ceil(Math.log2(keepFor / 16)));
      const slot = `${layout.due}/${Math.ceil(expiresAt / step) * step}`;
      await Promise.all([
        wire.send(create(slot, "persistent", acls)),
        wire.send(create(child(slot, name), "persistent", acls)),
      ]);
      this.#sweepIn(keepFor + step);
    }

    const data = Buffer.from(`lw1 ${expiresAt} ${value}`);
    for (;;) {
      const exists = (await wire.send(getData(path))).code === Code.ok;
      const steps: Step[] = [{ type: Op.check, path: holder, version: -1 }];
      if (value === null) {
        // A version starts again with a new node, so a sweep that read the old one must be stopped.
        if (exists)
          steps.push(
            { type: Op.delete, path, version: -1 },
            { type: Op.setData, path: layout.due, data: EMPTY, version: -1 },
          );
      } else if (exists) steps.push({ type: Op.setData, path, data, version: -1 });
      else steps.push({ type: Op.create, path, data, mode: 0, acls });
      if ((await wire.send(multi(steps))).code === Code.ok) return true;
      if ((await wire.send(getData(holder))).code !== Code.ok) return false;
      // The parent was missing, or a sweep came in between.
      await ensureRoot(wire, this.tree, layout.memos, layout.due);
    }
  }

  close(): void {
    if (typeof this.#sweep === "object") clearTimeout(this.#sweep.timer);
    this.#sweep = "closed";
  }

  /** The leader's time, which it stamps on a write. */
  async #clock(wire: Wire): Promise<number> {
    const { layout } = this.tree;
    for (;;) {
      const { code, payload } = await wire.send(touch(layout.memos));
      if (code === Code.ok) return Number(payload.stat.mtime.readBigInt64BE());
      await ensureRoot(wire, this.tree, layout.due, layout.memos);
    }
  }

  #sweepIn(millis: number): void {
    const delay = Math.min(Math.max(millis, SWEEP_PAUSE), LONGEST_SLEEP) * (1 + Math.random() / 10);
    const at = performance.now() + delay;
    if (this.#sweep === "closed" || (typeof this.#sweep === "object" && this.#sweep.at <= at)) return;
    if (typeof this.#sweep === "object") clearTimeout(this.#sweep.timer);
    const timer = setTimeout(async () => {
      this.#sweep = "idle";
      const next = await this.sweepWire()
        .then((wire) => this.#removeExpired(wire))
        .catch(() => 10 * SWEEP_PAUSE);
      if (next < Infinity) this.#sweepIn(next);
    }, delay).unref();
    this.#sweep = { at, timer };
  }

  /** Resolves to the milliseconds until more is due. */
  async #removeExpired(wire: Wire): Promise<number> {
    const { layout } = this.tree;
    // Raising the index's version stops any other sweep, which might otherwise delete a memo made anew.
    const [turn, slots] = await Promise.all([
      wire.send(touch(layout.due)),
      wire.send(getChildren(layout.due)),
    ]);
    if (turn.code !== Code.ok) return Infinity;
    const { mtime, version } = turn.payload.stat;
    const now = Number(mtime.readBigInt64BE());

    const forget = async (slot: string, node: string): Promise<boolean> => {
      const path = `${layout.memos}/${node}`;
      const memo = await read(wire, path);
      const steps: Step[] = [
        { type: Op.check, path: layout.due, version },
        { type: Op.delete, path: `${slot}/${node}`, version: -1 },
      ];
      if (memo && memo.expiresAt <= now) steps.push({ type: Op.delete, path, version: memo.version });
      return (await wire.send(multi(steps))).code === Code.ok;
    };
    for (const time of slots.payload.children
      .map(Number)
      .filter(Number.isFinite)
      .sort((a, b) => a - b)) {
      if (time > now) return time - now;
      const slot = `${layout.due}/${time}`;
      const nodes = (await wire.send(getChildren(slot))).payload?.children ?? [];
      while (nodes.length > 0) {
        const done = await Promise.all(nodes.splice(-SWEEP_BATCH).map((node) => forget(slot, node)));
        if (done.includes(false)) return SWEEP_PAUSE;
      }
      await wire.send(remove(slot));
    }
    return Infinity;
  }
}

async function read(wire: Wire, path: string) {
  const { code, payload } = await wire.send(getData(path));
  if (code !== Code.ok) return undefined;
  const [, expiresAt, value] = /^lw1 (\d+) (.*)$/s.exec(payload.data?.toString() ?? "") ?? [];
  if (value === undefined)
    throw new Error(`the memo at ${path} is in a format that this release does not know`);
  return { value, expiresAt: Number(expiresAt) || Infinity, version: payload.stat.version };
}
