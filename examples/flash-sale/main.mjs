// A flash sale, three ways. With LOCKWRIGHT_URL set, the buyers are separate processes on that backend.
import { fork } from "node:child_process";
import { once } from "node:events";
import { connect, LockError } from "lockwright";
import { rush, WAYS } from "./buyers.mjs";
import { openShop } from "./shop.mjs";

const STOCK = 50;
const BUYERS = 200;
const PROCESSES = 4;
const url = process.env.LOCKWRIGHT_URL || "memory://";

const locks = await connect(url).catch((error) => {
  if (!(error instanceof LockError)) throw error;
  console.error(error.message);
  process.exit(1);
});
const inProcess = locks.guarantees.exclusion === "process";

async function rushInProcess(way, shop) {
  const child = fork(new URL("process.mjs", import.meta.url), [way, String(BUYERS / PROCESSES)]);
  child.on("message", async ({ id, call, args }) => child.send({ id, result: await shop[call](...args) }));
  const [code] = await once(child, "exit");
  if (code !== 0) throw new Error(`A process of buyers ended with status ${code}`);
}

console.log(
  `${BUYERS} buyers, ${STOCK} items, on ${locks.backend} in ${inProcess ? "one process" : `${PROCESSES} processes`}\n`,
);
for (const way of Object.keys(WAYS)) {
  const shop = openShop(STOCK);
  if (inProcess) await rush(way, BUYERS, shop, locks);
  else await Promise.all(Array.from({ length: PROCESSES }, () => rushInProcess(way, shop)));
  const sold = shop.sold();
  const verdict = sold === STOCK ? "exactly the stock" : `oversold by ${sold - STOCK}`;
  console.log(`${way.padEnd(16)} sold ${String(sold).padStart(3)}: ${verdict}`);
  if (way !== "no lock" && sold !== STOCK) process.exitCode = 1;
}
console.log("\nFor stock, the version column is the recommended way: see examples/inventory.mjs.");
await locks.close();
