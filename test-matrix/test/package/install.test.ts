import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { output } from "../processes.js";
import { root, scratch } from "../support.js";
import { expectToInstall, SLOW, tarball } from "./install.js";

/** The working tree as a repository, with nothing built or installed. */
async function repository() {
  const cwd = scratch();
  const files = (await output("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"])).split(
    "\0",
  );
  for (const file of files.filter((file) => file && existsSync(join(root, file))))
    cpSync(join(root, file), join(cwd, file));
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "test"]])
    await output("git", args, { cwd });
  return `git+file://${cwd}`;
}

test.for([
  ["a tarball", "postgres", tarball],
  ["git", "redis", repository, "redis"],
])(
  "installed from %s with only a client for %s, it works by import, require and command",
  SLOW,
  async ([, topology, source, alternative]) => expectToInstall(await source(), topology, alternative),
);

test("publint and attw find nothing wrong with the tarball", SLOW, async () => {
  const file = await tarball();
  expect(await output("npx", ["publint", "run", file, "--strict"])).not.toMatch(/Errors|Warnings/);
  expect(await output("npx", ["attw", file])).toContain("No problems found");
});
