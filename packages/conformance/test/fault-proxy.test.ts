import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { FaultNetwork, FaultProxy } from "lockwright/conformance";
import { expect, onTestFinished, test } from "vitest";

async function echoBehindProxy() {
  const server = { heard: "", closed: 0 };
  const listener = createServer((socket) => {
    socket.on("error", () => {}).on("close", () => server.closed++);
    socket.on("data", (chunk) => {
      server.heard += chunk;
      socket.write(chunk);
    });
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const proxy = await FaultProxy.start({ host: "127.0.0.1", port: listener.address().port });
  onTestFinished(async () => {
    await proxy.close();
    listener.close();
  });
  const dial = () => {
    const socket = connect(proxy.port, proxy.host).on("error", () => {});
    const client = { socket, heard: "", say: (text) => socket.write(text) };
    socket.on("data", (chunk) => {
      client.heard += chunk;
    });
    onTestFinished(() => void socket.destroy());
    return client;
  };
  const warm = async () => {
    const client = dial();
    client.say("hi");
    await expect.poll(() => client.heard).toBe("hi");
    client.heard = "";
    server.heard = "";
    return client;
  };
  return { server, proxy, dial, warm };
}

test("counts connections, bytes and round trips", async () => {
  const { proxy, warm } = await echoBehindProxy();
  const client = await warm();
  client.say("again");
  await expect.poll(() => client.heard).toBe("again");
  expect(proxy.counters).toEqual({ connections: 1, roundTrips: 2, requestBytes: 7, replyBytes: 7 });
  expect(proxy.openConnections).toBe(1);
  client.socket.destroy();
  await expect.poll(() => proxy.openConnections).toBe(0);
  proxy.resetCounters();
  expect(proxy.counters.roundTrips).toBe(0);
});

test("silence passes nothing, not even a close, until it heals", async () => {
  const { server, proxy, dial, warm } = await echoBehindProxy();
  const old = await warm();
  proxy.silence();
  old.socket.end("a");
  const fresh = dial();
  fresh.say("a");
  await expect.poll(() => proxy.heldBytes).toBe(2);
  await sleep(50);
  expect(server).toEqual({ heard: "", closed: 0 });
  proxy.heal();
  await expect.poll(() => server).toEqual({ heard: "aa", closed: 1 });
  await expect.poll(() => fresh.heard).toBe("a");
});

test("a request whose reply is dropped arrives, and healing closes its connection", async () => {
  const { server, proxy, warm } = await echoBehindProxy();
  const client = await warm();
  proxy.dropReplies();
  client.say("a");
  await expect.poll(() => proxy.counters.replyBytes).toBe(3);
  proxy.heal();
  await once(client.socket, "close");
  expect([server.heard, client.heard]).toEqual(["a", ""]);
});

test("a delay keeps the order of what was sent, even once healed", async () => {
  const { proxy, warm } = await echoBehindProxy();
  const client = await warm();
  proxy.delay({ replies: 300 });
  const start = performance.now();
  client.say("a");
  await expect.poll(() => proxy.counters.replyBytes, { interval: 5 }).toBe(3);
  proxy.heal();
  client.say("b");
  await expect.poll(() => client.heard).toBe("ab");
  expect(performance.now() - start).toBeGreaterThanOrEqual(300);
});

test("a held request arrives after its client has gone and a newer one was served", async () => {
  const { server, proxy, warm } = await echoBehindProxy();
  const client = await warm();
  proxy.holdRequests();
  client.say("late");
  await expect.poll(() => proxy.heldBytes).toBe(4);
  client.socket.destroy();
  await warm();
  proxy.heal();
  await expect.poll(() => server.heard).toBe("late");
});

test.each(["close", "hang"])(
  "a reply is cut in half, once, and the connection left to %s",
  async (ending) => {
    const { proxy, warm } = await echoBehindProxy();
    const client = await warm();
    proxy.cutMidFrame(ending);
    client.say("abcd");
    await expect.poll(() => client.heard).toBe("ab");
    await warm();
    await expect.poll(() => client.socket.destroyed).toBe(ending === "close");
  },
);

test("a stranded connection stays open and dead while new ones work", async () => {
  const { server, proxy, warm } = await echoBehindProxy();
  const client = await warm();
  proxy.strand();
  proxy.heal();
  await warm();
  client.say("a");
  await sleep(50);
  expect([server.heard, client.socket.destroyed]).toEqual(["", false]);
});

test("refusing closes old connections and new ones until it heals", async () => {
  const { proxy, dial, warm } = await echoBehindProxy();
  const old = await warm();
  proxy.refuse();
  const fresh = dial();
  await expect.poll(() => old.socket.destroyed && fresh.socket.destroyed).toBe(true);
  proxy.heal();
  await warm();
});

test("a network routes each endpoint through its own proxy, and names one that it was not given", async () => {
  const { proxy } = await echoBehindProxy();
  const endpoints = [proxy.target];
  const network = await FaultNetwork.start({ endpoints, route: (via) => `x://${via(proxy.target).port}` });
  onTestFinished(() => network.close());
  expect(network.url).toBe(`x://${network.proxies[0].port}`);
  const stray = FaultNetwork.start({ endpoints, route: (via) => `x://${via(proxy).port}` });
  await expect(stray).rejects.toThrow("not among the endpoints");
});
