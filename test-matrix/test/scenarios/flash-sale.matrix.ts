import { databaseForFile } from "../databases.js";
import { testFlashSale } from "./flash-sale.js";

testFlashSale(await databaseForFile("PostgreSQL"), ["etcd", "zookeeper", "postgres", "mariadb"]);
