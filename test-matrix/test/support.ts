import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "lockwright";
import { FaultNetwork } from "lockwright/conformance";
import { afterAll, onTestFinished } from "vitest";
import { startTopology } from "../dist/servers/index.js";

export const root = join(import.meta.dirname, "../..");

/** A deployment for all the tests of a file. */
export async function serverForFile(name, options?) {
  const topology = await startTopology(name, options);
  afterAll(() => topology.stop());
  return topology;
}

/** A deployment for one test to break. */
export async function serverForTest(name, options?) {
  const topology = await startTopology(name, options);
  onTestFinished(() => topology.stop());
  return topology;
}

export function closing(resource) {
  onTestFinished(() => resource.close());
  return resource;
}

export async function open(url, options?) {
  return closing(await connect(url, options));
}

export async function proxied(topology) {
  return closing(await FaultNetwork.start(topology));
}

export function unique(prefix = "test") {
  return `${prefix}-${randomBytes(4).toString("hex")}`;
}

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "lockwright-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}

export function lossOf({ signal }) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(signal.reason);
    signal.addEventListener("abort", () => resolve(signal.reason));
  });
}

export async function names(locks, prefix?) {
  const found = [];
  for await (const { name } of locks.list(prefix)) found.push(name);
  return found.sort();
}
