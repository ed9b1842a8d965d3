// What /proc says of a process.

import { readFileSync, readlinkSync } from "node:fs";
import { attempt } from "./attempt.mjs";

const TICK_NS = 10_000_000n;

export const readText = (path) => attempt(() => readFileSync(path, "utf8"));

const bootOffsetNs = readBootOffset();

/**
 * A /proc that was mounted for another pid namespace tells of other processes, and so counts as none (LCK-6). So does
 * one whose offset cannot be read, since a wrong start would make a live owner dead (LCK-27, LCK-40).
 */
export const hasProc = bootOffsetNs !== null && attempt(() => readlinkSync("/proc/self")) === String(process.pid);

function readBootOffset() {
  try {
    const offsets = readFileSync("/proc/self/timens_offsets", "utf8");
    const [, seconds = 0, nanoseconds = 0] = /^boottime +(\S+) +(\S+)/m.exec(offsets) ?? [];
    return BigInt(seconds) * 1_000_000_000n + BigInt(nanoseconds);
  } catch (error) {
    return error.code === "ENOENT" ? 0n : null;
  }
}

/** LCK-27. The kernel's sum has 64 bits, and wraps round if a negative offset takes it below zero. */
const sinceRealBoot = (ticks) => Number(BigInt.asIntN(64, BigInt(ticks) * TICK_NS - bootOffsetNs) / TICK_NS);

/** `{ pid, parent, group, zombie, start }`, or null if nothing is known (LCK-6). */
export function inspect(pid) {
  const stat = hasProc && readText(`/proc/${pid}/stat`);
  if (!stat) return null;
  const afterName = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const field = (number) => afterName[number - 3];
  const zombie = field(3) === "Z" && field(20) === "1";
  return { pid, parent: Number(field(4)), group: Number(field(5)), zombie, start: sinceRealBoot(field(22)) };
}
