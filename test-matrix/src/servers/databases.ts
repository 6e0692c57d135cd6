import { createConnection } from "mysql2/promise";
import { Client } from "pg";
import { ServerNode } from "./node.js";
import { freePort, HOST } from "./ports.js";

/** A database server with an empty database. */
export interface Database {
  url: string;
  stop(): Promise<void>;
}

/** Neither server will run as root. */
const uid = process.getuid?.() === 0 ? 65_534 : undefined;

export async function startPostgres(): Promise<Database> {
  const port = await freePort();
  const url = `postgres://postgres@${HOST}:${port}/postgres`;
  const script = `initdb -D data -U postgres -A trust -E UTF8 -N && exec postgres -D data -F -h ${HOST} -p ${port} -k "$PWD"`;
  const ready = async () => {
    const client = new Client(url);
    await client.connect();
    await client.end();
    return true;
  };
  const node = await new ServerNode({
    program: "postgres",
    port,
    uid,
    command: () => ["sh", "-c", script],
    ready,
  }).start();
  return { url, stop: () => node.remove() };
}

export async function startMariaDb(): Promise<Database> {
  const port = await freePort();
  const server = `mysql://root@${HOST}:${port}`;
  const flags = `--bind-address=${HOST} --port=${port} --socket="$PWD/socket" --skip-grant-tables --innodb-flush-log-at-trx-commit=0`;
  const script = `exec mariadbd --no-defaults --datadir="$PWD/data" --character-set-server=utf8mb4 ${flags}`;
  const ready = async () => {
    const connection = await createConnection(server);
    await connection.query("CREATE DATABASE shop");
    await connection.end();
    return true;
  };
  const node = await new ServerNode({
    program: "mariadb",
    port,
    uid,
    command: () => ["sh", "-c", script],
    ready,
  }).start();
  return { url: `${server}/shop`, stop: () => node.remove() };
}
