// One change as existing engines make it: lock, parse, merge, serialise and rename, with no fsync.
import fs from "node:fs";
import { parse, time } from "./table.mjs";

const [path, wid] = process.argv.slice(2);

time((round) => {
  fs.writeFileSync(`${path}.lock`, `${process.pid}\t${Date.now()}\t${round}`, { flag: "wx" });
  const rows = new Map(parse(fs.readFileSync(path)).map((row) => [row.wid, row]));
  const row = rows.get(wid);
  rows.set(wid, { ...row, extra: row.extra.replace(/state=\S+/, `state=turn-${round}`) });
  const lines = [...rows.values()].map((row) => [row.wid, row.started_at, row.status, row.extra].join("\t"));
  fs.writeFileSync(`${path}.tmp-${process.pid}`, lines.join("\n") + "\n");
  fs.renameSync(`${path}.tmp-${process.pid}`, path);
  fs.readFileSync(`${path}.lock`);
  fs.unlinkSync(`${path}.lock`);
});
