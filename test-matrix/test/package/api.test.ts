import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { root } from "../support.js";

const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const entries = Object.values(exports).filter((file) => file.endsWith(".js"));

/** The declarations that the entry points reach, by file, without comments. */
function declarations() {
  const found = new Map(entries.map((file) => [join(root, file), ""]));
  for (const file of found.keys()) {
    const text = readFileSync(file.replace(/js$/, "d.ts"), "utf8").replace(/ *\/\*\*.*?\*\/\n/gs, "");
    found.set(file, text);
    for (const [, path] of text.matchAll(/"(\.[^"]+\.js)"/g)) {
      if (!found.has(join(dirname(file), path))) found.set(join(dirname(file), path), "");
    }
  }
  return [...found]
    .map(([file, text]) => `// ${relative(root, file)}\n${text}`)
    .sort()
    .join("\n");
}

test("the public API is the one in the snapshot", async () => {
  await expect(declarations()).toMatchFileSnapshot("api.snapshot.txt");
});

test("the public API has no any", () => {
  expect(declarations()).not.toMatch(/\bany\b/);
});
