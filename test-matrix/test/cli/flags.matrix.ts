import { describe } from "vitest";
import { flags } from "./flags.js";

describe.for(["etcd", "zookeeper", "postgres", "mariadb"])("on %s", flags);
