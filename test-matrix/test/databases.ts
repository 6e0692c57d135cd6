import { createPool } from "mysql2/promise";
import pg from "pg";
import { afterAll } from "vitest";
import { startMariaDb, startPostgres } from "../dist/servers/index.js";

/** A database for all the tests of a file: its URL, a pool, and `rows(sql)`. */
export async function databaseForFile(kind: "PostgreSQL" | "MariaDB") {
  const { url, stop } = await (kind === "PostgreSQL" ? startPostgres() : startMariaDb());
  const pool = kind === "PostgreSQL" ? new pg.Pool({ connectionString: url }) : createPool(url);
  afterAll(async () => {
    await pool.end();
    await stop();
  });
  const rows = async (sql) => {
    const result = await pool.query(sql);
    return result.rows ?? result[0];
  };
  return { kind, url, pool, rows };
}
