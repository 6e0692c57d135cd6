import { test } from "vitest";
import { application } from "./bundle-app.js";
import { BUNDLERS } from "./bundlers.js";

const SLOW = { timeout: 200_000 };

test("with only ioredis installed, a minified bundle runs by itself", SLOW, async () => {
  const app = await application("ioredis");
  for (const label of ["esbuild, CommonJS", "esbuild, ES module", "Rolldown, ES module"])
    await app.expectToBundle(label, BUNDLERS[label]);
});

test("a bundle with etcd3 in it names the flag, and runs when built with that flag", SLOW, async () => {
  const app = await application("etcd3");
  await app.expectToBundle("esbuild", BUNDLERS["esbuild, CommonJS"]);
});
