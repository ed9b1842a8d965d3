import { input, parse, time } from "./table.mjs";

const bytes = input();
time(() => parse(bytes).filter((row) => row.wid && row.status === "RUNNING"));
