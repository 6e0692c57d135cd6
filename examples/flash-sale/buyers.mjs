async function buy(shop) {
  const { stock } = await shop.read();
  if (stock > 0) await shop.sell(stock - 1);
}

export const WAYS = {
  "no lock": buy,
  "with a lock": (shop, locks) => locks.withLock("flash-sale:item", () => buy(shop)),
  async "version column"(shop) {
    for (;;) {
      const { stock, version } = await shop.read();
      if (stock === 0 || (await shop.sell(stock - 1, version))) return;
    }
  },
};

/** All buyers at once. */
export function rush(way, buyers, shop, locks) {
  return Promise.all(Array.from({ length: buyers }, () => WAYS[way](shop, locks)));
}
