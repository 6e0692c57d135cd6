import { appendFileSync, readFileSync } from "node:fs";
import type { RecordedHold, RecordedWrite } from "lockwright/conformance";

/** A later entry for a hold replaces the earlier one, which stands if the process is killed. */
export type Entry = { id: string; hold: RecordedHold } | { write: RecordedWrite };

/** Written at once, so that a kill loses nothing. */
export function note(file: string, entry: Entry): void {
  appendFileSync(
    file,
    `${JSON.stringify(entry, (key, value) => (key === "token" ? String(value) : value))}\n`,
  );
}

export function readJournal(file: string): { holds: RecordedHold[]; writes: RecordedWrite[] } {
  const holds = new Map<string, RecordedHold>();
  const writes: RecordedWrite[] = [];
  // What follows the last line end may be half written.
  for (const line of readFileSync(file, "utf8").split("\n").slice(0, -1)) {
    const entry: Entry = JSON.parse(line, (key, value) => (key === "token" ? BigInt(value) : value));
    if ("hold" in entry) holds.set(entry.id, entry.hold);
    else writes.push(entry.write);
  }
  return { holds: [...holds.values()], writes };
}
