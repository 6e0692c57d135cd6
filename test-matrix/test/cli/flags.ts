import { hostname } from "node:os";
import { expect, test } from "vitest";
import { open, serverForFile, times, unique } from "../support.js";
import { commandOn, onTerminal } from "./support.js";

/** The command's flags and dialogues, which ask no more of a backend than the suite does. */
export async function flags(topology) {
  const server = await serverForFile(topology);
  const lockwright = commandOn(server.url);

  test("run has flock's -n, -w, -s and -E, and otherwise waits", async () => {
    const name = unique();
    const locks = await open(server.url);
    const lock = await locks.acquire(name, { mode: "shared" });
    const status = async (...more) => (await lockwright("run", ...more, name, "--", "true").ended).code;
    expect([await status("-n"), await status("-n", "-E", "42"), await status("-sn")]).toEqual([1, 42, 0]);
    const began = performance.now();
    expect(await status("-w", "1.5")).toBe(1);
    expect(performance.now() - began).toBeGreaterThan(1_500);

    const patient = status();
    await expect.poll(async () => (await locks.inspect(name)).waiters).toBe(1);
    await lock.release();
    expect(await patient).toBe(0);
  });

  test("on a terminal the command has it, and a waiter is shown who holds", async () => {
    const name = unique();
    const lock = await (await open(server.url)).acquire(name, { label: "nightly import" });
    const run = onTerminal(
      server.url,
      "run",
      name,
      "--",
      "sh",
      "-c",
      'echo asking; read line </dev/tty; echo "got $line"; exec sleep 60',
    );
    await run.says(`held by pid ${process.pid} on ${hostname()} (nightly import)`);
    await lock.release();
    await run.says("asking");
    run.child.stdin.write("yes\n");
    await run.says("got yes");
    run.child.stdin.write("\x03");
    expect((await run.ended).code).toBe(130);
  });

  test("--once-per runs one of many hosts' commands", async () => {
    const line = ["run", "--once-per", "3650d", unique(), "--", "echo", "ran"];
    const results = [
      ...(await Promise.all(times(3, () => lockwright(...line).ended))),
      await lockwright(...line).ended,
    ];
    expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
    expect(results.map(({ stdout }) => stdout).join("")).toBe("ran\n");
  });

  test("release asks first, or takes a token or --force", async () => {
    const name = unique();
    const locks = await open(server.url);
    const release = async (input, ...more) => {
      const program = lockwright("release", name, ...more);
      program.child.stdin.end(input);
      return [(await program.ended).code, (await locks.inspect(name)) ? "held" : "free"];
    };
    const { token } = await locks.acquire(name);
    expect(await release("")).toEqual([64, "held"]);
    expect(await release("n\n")).toEqual([1, "held"]);
    expect(await release("", "--token", String(token + 1n))).toEqual([1, "held"]);
    expect(await release("", "--token", String(token))).toEqual([0, "free"]);
    await locks.acquire(name);
    expect(await release("Y\r\n")).toEqual([0, "free"]);
    await locks.acquire(name);
    expect(await release("", "--force")).toEqual([0, "free"]);
  });
}
