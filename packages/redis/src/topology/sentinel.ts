import { formatAddress } from "lockwright/driver";
import { Alarm, type Bound, now } from "#internal";
import { canvass } from "../canvass.js";
import type { Address, Dialer } from "../clients/client.js";
import { RedisConnector } from "../connection.js";
import { same, sameAddress, type View, viewOf } from "./sentinel-view.js";
import type { Topology, Translate } from "./topology.js";

/** How often the sentinels are asked, in case their announcement was missed. */
const POLL = 2_000;
/** How long the first choice waits for slow sentinels, since the quick ones may have missed a failover. */
const FIRST_HEARING = 500;
/** How long an epoch must go unconfirmed to be forgotten. Sentinels correct each other every two seconds. */
const REBUILT = 5_000;

interface Sentinel {
  readonly questions: RedisConnector;
  readonly news: RedisConnector;
  /** The last of our views that it shared. */
  confirmed?: View;
}

/** Follows the primary with the highest epoch that any sentinel has named, even while the old one still answers. */
export class SentinelTopology implements Topology {
  readonly clustered = false;
  onRetire: Topology["onRetire"];
  onRebuilt: Topology["onRebuilt"];
  /** By address. */
  #sentinels = new Map<string, Sentinel>();
  #state: "open" | "closed" = "open";
  #view: View | undefined;
  /** Since when the sentinels have looked rebuilt, with none confirming the view. */
  #doubtedSince: number | undefined;
  #round: Promise<Address[]> | undefined;
  readonly #poll = new Alarm(() => void this.discover().catch(() => {}));

  constructor(
    private readonly addresses: () => Promise<Address[]>,
    private readonly dial: Dialer,
    private readonly name: string,
    private readonly translate: Translate,
    private readonly requestTimeout: number,
  ) {}

  known(): Address | undefined {
    return this.#view?.address;
  }

  discover(): Promise<Address[]> {
    this.#poll.set(now() + POLL);
    this.#round ??= this.#askAll().finally(() => {
      this.#round = undefined;
    });
    return this.#round;
  }

  close(): void {
    this.#state = "closed";
    this.#poll.clear();
    this.#enlist([]);
  }

  /** Keeps the connections to those sentinels that were there before. */
  #enlist(addresses: Address[]): void {
    const before = this.#sentinels;
    const wanted = this.#state === "open" ? addresses : [];
    this.#sentinels = new Map(
      wanted.map((address) => [
        formatAddress(address),
        before.get(formatAddress(address)) ?? this.#meet(address),
      ]),
    );
    for (const [key, { questions, news }] of before) {
      if (this.#sentinels.has(key)) continue;
      questions.close();
      news.close();
    }
  }

  #meet(address: Address): Sentinel {
    // An announcement has no epoch, and may come from a sentinel that is catching up on an old failover.
    const onMessage = (message: string) => {
      if (message.startsWith(`${this.name} `)) this.#ask(sentinel, this.#bound()).catch(() => {});
    };
    // One dial at a time: a dial keeps the process alive, so those of successive polls must not overlap.
    const sentinel: Sentinel = {
      questions: new RedisConnector(address, this.dial, this.requestTimeout, { order: "in turn" }),
      news: new RedisConnector(address, this.dial, this.requestTimeout, { order: "in turn", onMessage }),
    };
    return sentinel;
  }

  async #askAll(): Promise<Address[]> {
    const bound = this.#bound();
    const lookUp = this.addresses().then((addresses) => this.#enlist(addresses));
    // Once some are known, a slow or failing look-up must not hold up a failover.
    if (this.#sentinels.size === 0) await lookUp;
    else lookUp.catch(() => {});
    const sentinels = [...this.#sentinels.values()];
    if (sentinels.length === 0) throw new Error("the connection was closed");
    const grace = this.#view ? undefined : Math.min(FIRST_HEARING, this.requestTimeout / 2);
    const questions = sentinels.map((sentinel) => this.#ask(sentinel, bound));
    const answers = await canvass(questions, { quorum: 1, grace, ...bound });
    const newest = answers
      .filter((answer) => answer !== undefined)
      .reduce((a, b) => (b.epoch > a.epoch ? b : a));
    const view = this.#view ?? this.#follow(newest);
    for (const [index, sentinel] of sentinels.entries()) {
      if (same(answers[index], view)) sentinel.confirmed = view;
    }
    this.#doubtedSince = this.#looksRebuilt(view, sentinels, answers)
      ? (this.#doubtedSince ?? now())
      : undefined;
    if (this.#doubtedSince === undefined || now() - this.#doubtedSince < REBUILT) return [view.address];
    if (!sameAddress(newest, view)) this.onRebuilt?.();
    return [this.#follow(newest).address];
  }

  /** A sentinel that missed a failover is in the minority, and has never confirmed its outcome. */
  #looksRebuilt(view: View, sentinels: Sentinel[], answers: (View | undefined)[]): boolean {
    if (answers.some((answer) => same(answer, view))) return false;
    const dissenters = sentinels.filter((_, index) => answers[index]);
    return dissenters.length > answers.length / 2 || dissenters.some(({ confirmed }) => confirmed === view);
  }

  async #ask(sentinel: Sentinel, bound: Bound): Promise<View> {
    const { questions, news } = sentinel;
    // Without the right to subscribe, the poll still finds a new primary.
    news.send(bound, "subscribe", ["+switch-master"]).catch(() => {});
    const answer = await viewOf(questions, this.name, this.translate, bound);
    if (this.#view && answer.epoch > this.#view.epoch) this.#follow(answer);
    if (this.#view && same(answer, this.#view)) {
      sentinel.confirmed = this.#view;
      this.#doubtedSince = undefined;
    }
    return answer;
  }

  #follow(next: View): View {
    const previous = this.#view;
    this.#view = next;
    this.#doubtedSince = undefined;
    if (previous && !sameAddress(previous, next)) this.onRetire?.(previous.address);
    return next;
  }

  #bound(): Bound {
    return { deadline: now() + this.requestTimeout };
  }
}
