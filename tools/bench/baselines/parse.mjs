import { input, parse, time } from "./table.mjs";

const bytes = input();
time(() => parse(bytes).filter((row) => row.wid && row.started_at && row.extra && row.status === "RUNNING"));
