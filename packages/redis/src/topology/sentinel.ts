import { formatAddress } from "lockwright/driver";
import { canvass } from "../canvass.js";
import type { Address, Dialer } from "../dialer.js";
import { type Bound, Link } from "../link.js";
import type { Topology, Translate } from "./topology.js";

/** How often the sentinels are asked, in case their announcement was missed. */
const POLL = 2_000;

/** Follows the primary that the sentinels name, even while the old one still answers. */
export class SentinelTopology implements Topology {
  readonly clustered = false;
  onRetire: Topology["onRetire"];
  readonly #sentinels: { questions: Link; news: Link }[];
  #primary: Address | undefined;
  #round: Promise<Address[]> | undefined;
  #poll: NodeJS.Timeout | undefined;

  constructor(
    addresses: Address[],
    dial: Dialer,
    private readonly name: string,
    private readonly translate: Translate,
    private readonly requestTimeout: number,
  ) {
    this.#sentinels = addresses.map((address) => {
      const link = () => new Link(() => dial(address), requestTimeout);
      const news = link();
      news.onMessage = (message) => {
        const [about, , , host = "", port] = message.split(" ");
        if (about === name) this.#follow({ host, port: Number(port) });
      };
      return { questions: link(), news };
    });
  }

  known(): Address | undefined {
    return this.#primary;
  }

  discover(): Promise<Address[]> {
    const bound = { deadline: performance.now() + this.requestTimeout };
    this.#poll ??= setInterval(() => this.discover().catch(() => {}), POLL).unref();
    const asked = () => this.#sentinels.map((sentinel) => this.#ask(sentinel, bound));
    this.#round ??= canvass(asked(), { quorum: 1, deadline: bound.deadline })
      .then((answers) => {
        // A sentinel that missed the failover has an older epoch.
        const newest = answers
          .filter((answer) => answer !== undefined)
          .reduce((a, b) => (b.epoch > a.epoch ? b : a));
        return [this.#follow(newest.address)];
      })
      .finally(() => {
        this.#round = undefined;
      });
    return this.#round;
  }

  close(): void {
    clearInterval(this.#poll);
    for (const { questions, news } of this.#sentinels) {
      questions.close();
      news.close();
    }
  }

  async #ask({ questions, news }: { questions: Link; news: Link }, bound: Bound) {
    questions.dropIfQuietSince(performance.now() - POLL / 2);
    // Without the right to subscribe, the poll still finds a new primary.
    news.send(bound, "subscribe", ["+switch-master"]).catch(() => {});
    const [fields, [host = "", port]] = await Promise.all([
      questions.send<string[]>(bound, "sentinel", ["master", this.name]),
      questions.send<string[]>(bound, "sentinel", ["get-master-addr-by-name", this.name]),
    ]);
    return {
      epoch: Number(fields[fields.indexOf("config-epoch") + 1]),
      address: { host, port: Number(port) },
    };
  }

  #follow(announced: Address): Address {
    const previous = this.#primary;
    const next = this.translate(announced);
    if (previous && formatAddress(previous) === formatAddress(next)) return previous;
    this.#primary = next;
    if (previous) this.onRetire?.(previous);
    return next;
  }
}
