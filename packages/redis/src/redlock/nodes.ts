import type { Exchange } from "lockwright/driver";
import { canvass } from "../canvass.js";
import type { Address } from "../dialer.js";
import type { Link } from "../link.js";
import type { Server } from "../server.js";

/** How long a node that could not be reached is left alone while a majority is connected. */
const REST = 200;

/** Redlock's independent nodes. The quorum counts those configured, not those that are up. */
export class Nodes {
  readonly quorum: number;
  readonly links: Link[];

  constructor(readonly servers: Server[]) {
    this.quorum = Math.floor(servers.length / 2) + 1;
    this.links = servers.map(({ router }) => router.link(router.topology.known(0) as Address));
  }

  /** How many refusals put a majority out of reach. */
  get veto(): number {
    return this.servers.length - this.quorum + 1;
  }

  /** Puts a question to every node. */
  #ask<T>(exchange: Exchange, question: (server: Server, index: number) => Promise<T>): Promise<T>[] {
    exchange.onTimeout = this.#suspect;
    const enough = this.links.filter((link) => link.connected).length >= this.quorum;
    const restedSince = performance.now() - REST;
    return this.servers.map((server, index) => {
      const link = this.links[index] as Link;
      const resting = enough && !link.connected && link.failedAt > restedSince;
      return resting ? Promise.reject(new Error("a node cannot be reached")) : question(server, index);
    });
  }

  /** Asks every node, and collects at least a quorum of answers. */
  poll<T>(
    exchange: Exchange,
    question: (server: Server, index: number) => Promise<T>,
    decided?: (answers: (T | undefined)[]) => boolean,
  ): Promise<(T | undefined)[]> {
    const rules = { quorum: this.quorum, deadline: exchange.deadline, decided };
    return canvass(this.#ask(exchange, question), rules).catch((error) => {
      // The canvass may notice the deadline before core does.
      this.#suspect();
      throw error;
    });
  }

  readonly #suspect = (): void => {
    for (const { router } of this.servers) router.suspect();
  };
}

export function count<T>(answers: T[], test: (answer: T) => boolean): number {
  return answers.filter(test).length;
}
