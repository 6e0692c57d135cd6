// 200 buyers and 50 items, with a version column and no lock. DATABASE_URL names a PostgreSQL database.
import { updateVersioned } from "lockwright/sql";
import pg from "pg";

if (!process.env.DATABASE_URL)
  throw new Error("Set DATABASE_URL, such as postgres://postgres@127.0.0.1/postgres");
const db = new pg.Pool({ connectionString: process.env.DATABASE_URL });
await db.query(
  "CREATE TABLE example_items (id INT PRIMARY KEY, stock INT, version BIGINT NOT NULL DEFAULT 0)",
);
await db.query("INSERT INTO example_items (id, stock) VALUES (1, 50)");

const buy = () =>
  updateVersioned(db, { table: "example_items", where: { id: 1 } }, ({ stock }) =>
    stock > 0 ? { stock: stock - 1 } : null,
  );

const results = await Promise.all(Array.from({ length: 200 }, buy));
console.log("sold:", results.filter(({ status }) => status === "updated").length);
await db.query("DROP TABLE example_items");
await db.end();
