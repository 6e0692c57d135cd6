import { flags } from "./flags.js";

await flags("redis");
