// One process of buyers. The shop is in its parent.
import { connect } from "lockwright";
import { rush } from "./buyers.mjs";

const [way, buyers] = process.argv.slice(2);
const answers = [];
process.on("message", ({ id, result }) => answers[id](result));
const remote =
  (call) =>
  (...args) =>
    new Promise((resolve) => process.send({ id: answers.push(resolve) - 1, call, args }));

const locks = await connect(process.env.LOCKWRIGHT_URL);
await rush(way, Number(buyers), { read: remote("read"), sell: remote("sell") }, locks);
await locks.close();
process.disconnect();
