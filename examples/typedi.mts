// Two checkouts of one cart take turns. Run it with: npx tsc -p examples && node examples/dist/typedi.mjs
import { setTimeout as sleep } from "node:timers/promises";
import { loadLocks } from "lockwright";
import { bindLocks, currentLock, Locked } from "lockwright/typedi";
import { Container } from "typedi";

class Checkout {
  @Locked((cartId: number) => `cart:${cartId}`, { useCase: "checkout" })
  async submit(cartId: number, who: string): Promise<void> {
    console.log(`${who} starts on cart ${cartId}, holding ${currentLock().name}`);
    await sleep(50);
    console.log(`${who} ends`);
  }
}

await using registry = await loadLocks(new URL("../locks.yaml", import.meta.url));
bindLocks(registry);
Container.set(Checkout, new Checkout());
const checkout = Container.get(Checkout);
await Promise.all([checkout.submit(7, "the first"), checkout.submit(7, "the second")]);
