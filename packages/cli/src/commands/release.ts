import { createInterface } from "node:readline";
import { LockConfigError, type LockProvider } from "lockwright";
import { Exit } from "../exit.js";
import { json, lockTable, print, tell } from "../output.js";

export interface ReleaseFlags {
  token?: string;
  force?: boolean;
}

/** `lockwright release`. */
export async function release(
  locks: LockProvider,
  name: string,
  { token, force }: ReleaseFlags,
): Promise<number> {
  if (token !== undefined && !/^\d+$/.test(token.trim())) {
    throw new LockConfigError("--token must be a whole number, as inspect shows it.");
  }
  const tokens = token !== undefined ? [BigInt(token)] : force ? [undefined] : await confirm(locks, name);
  if (!tokens) return Exit.no;
  const evicted = await Promise.all(tokens.map((token) => locks.forceRelease(name, { token })));
  if (evicted.includes(true)) await print(`released ${json(name)}`);
  else tell(`nothing was released: ${JSON.stringify(name)} has no such holder`);
  return evicted.includes(true) ? 0 : Exit.no;
}

/** The tokens that were shown and agreed to, so that whoever takes the lock meanwhile is left alone. */
async function confirm(locks: LockProvider, name: string): Promise<(bigint | undefined)[] | undefined> {
  const info = await locks.inspect(name);
  if (!info) return [];
  const tokens = info.holders.map((holder) => holder.token);
  if (tokens.includes(undefined))
    throw new LockConfigError("Another library holds this lock, without a token. Use --force.");
  process.stderr.write(`${lockTable([info])}\nThe holder may still be working. Release it? [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const { value: answer } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (answer === undefined)
    throw new LockConfigError("Nobody answered. In a script, give --token or --force.");
  if (/^y(es)?$/i.test(answer.trim())) return tokens;
  tell("left as it is");
  return undefined;
}
