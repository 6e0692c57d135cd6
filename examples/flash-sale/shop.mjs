import { setTimeout as sleep } from "node:timers/promises";

/** Stands in for a database row and an orders table. Each call takes a millisecond, and is atomic. */
export function openShop(stock) {
  const row = { stock, version: 0 };
  let orders = 0;
  return {
    async read() {
      await sleep(1);
      return { ...row };
    },
    /** UPDATE … SET stock = ?, version = version + 1 [WHERE version = ?], and an order if that changed the row. */
    async sell(stockLeft, version) {
      await sleep(1);
      if (version !== undefined && version !== row.version) return false;
      row.stock = stockLeft;
      row.version++;
      orders++;
      return true;
    },
    sold: () => orders,
  };
}
