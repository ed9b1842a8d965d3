// `node add.cjs LIBRARY TABLE WID` adds a row under the lock of npm's proper-lockfile or lockfile, used as their READMEs
// show. All but the lock is as the spec asks. `confirm.py` sets HOLD, to stop the writer at a point of its choice.

const fs = require("node:fs");
const { dirname } = require("node:path");
const { promisify } = require("node:util");

const [library, table, wid] = process.argv.slice(2);

function holdAt(point) {
  if (process.env.HOLD !== point) return;
  delete process.env.HOLD;
  fs.writeSync(1, "held\n");
  fs.readSync(0, Buffer.alloc(1));
}

for (const name of process.env.HOLD === "break" ? ["rmdir", "unlink"] : []) {
  const remove = fs[name];
  fs[name] = (...args) => (holdAt("break"), remove(...args));
}

function readTable() {
  try {
    return fs.readFileSync(table, "utf8");
  } catch (error) {
    if (error.code === "ENOENT") return "";
    throw error;
  }
}

function add() {
  const rows = readTable();
  if (rows.split("\n").some((row) => row.startsWith(`${wid}\t`))) throw new Error(`${wid} is taken`);
  const temporary = `${table}.tmp-${process.pid}-new`;
  const file = fs.openSync(temporary, "w");
  fs.writeFileSync(file, `${rows}${wid}\t2026-03-01_12:00:00Z\tRUNNING\t\n`);
  fs.fsyncSync(file);
  holdAt("save");
  fs.renameSync(temporary, table);
  fs.fsyncSync(fs.openSync(dirname(table), "r"));
}

const locks = {
  "proper-lockfile": () =>
    require("proper-lockfile").lock(table, { realpath: false, retries: { retries: 500, minTimeout: 5, maxTimeout: 5 } }),
  async lockfile() {
    const lockfile = require("lockfile");
    lockfile.filetime = process.env.FILETIME ?? lockfile.filetime;
    await promisify(lockfile.lock)(`${table}.lock`, { wait: 5000, pollPeriod: 5, stale: 10000 });
    return () => promisify(lockfile.unlock)(`${table}.lock`);
  },
};

locks[library]().then(async (release) => {
  try {
    add();
  } finally {
    await release();
  }
});
