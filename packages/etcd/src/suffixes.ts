/**
 * The endings of a session's keys. etcd reads a queue by walking every key that it has had since the last
 * compaction, so a new key for each claim would slow a busy name down. An ending is therefore used again, but only
 * if every request for it was answered: one that is still on its way would hit the next claim.
 */
export class Suffixes {
  /** In use, or free. A key on the lease with any other ending is a put that came late. */
  readonly #trusted = new Set<string>();
  readonly #free: string[] = [];

  take(fresh: string): string {
    const suffix = this.#free.pop() ?? fresh;
    this.#trusted.add(suffix);
    return suffix;
  }

  giveBack(suffix: string): void {
    this.#free.push(suffix);
  }

  retire(suffix: string): void {
    this.#trusted.delete(suffix);
  }

  trusts(key: string): boolean {
    return this.#trusted.has(key.slice(key.lastIndexOf("-") + 1));
  }
}
