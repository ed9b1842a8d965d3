// Which process this is, and whether another is alive. A process is `{ pid, inst }`, where `inst` may be null.

import { createHash } from "node:crypto";
import { readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { attempt } from "./attempt.mjs";
import { inspect, readText } from "./proc.mjs";

/** LCK-20 */
function ownInst() {
  const machineId = readText("/etc/machine-id")?.trim() ?? "";
  const machine = createHash("sha256").update(`${machineId}:${hostname()}`).digest("hex").slice(0, 8);
  const boot = readText("/proc/sys/kernel/random/boot_id")?.slice(0, 8);
  const namespace = attempt(() => readlinkSync("/proc/self/ns/pid"))?.match(/[0-9]+/)?.[0];
  const parts = [process.pid, machine, boot, namespace, inspect(process.pid)?.start];
  return parts.every((part) => part || part === 0) ? parts.join(":") : null;
}

function parseInst(inst) {
  const parts = inst?.split(":");
  if (parts?.length !== 5 || !parts.every(Boolean)) return null;
  const [, machine, boot, namespace, start] = parts;
  return { machine, boot, namespace, start };
}

export const thisProcess = Object.freeze({ pid: process.pid, inst: ownInst() });

/** The process to act as. Only the real one has an `inst`. */
export const actingAs = (pid) => (pid === process.pid ? thisProcess : { pid, inst: null });

/** LCK-21 */
function placeOf(inst) {
  if (!inst) return "here";
  const [theirs, ours] = [parseInst(inst), parseInst(thisProcess.inst)];
  if (!theirs || !ours) return "elsewhere";
  if (theirs.boot === ours.boot) return theirs.namespace === ours.namespace ? "here" : "elsewhere";
  return theirs.machine === ours.machine ? "earlier-boot" : "elsewhere";
}

/** LCK-27 */
const isSameStart = (named, start) => Math.abs(Number(named) - start) <= 1;

/** "alive", "dead" or "unknown" (LCK-5, LCK-6, LCK-21). `pid` must have come from `parsePid`. */
export function liveness({ pid, inst }) {
  const place = placeOf(inst);
  if (place !== "here") return place === "earlier-boot" ? "dead" : "unknown";
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (error.code !== "EPERM") return error.code === "ESRCH" ? "dead" : "unknown";
  }
  const { zombie, start } = inspect(pid) ?? {};
  const reused = inst && start !== undefined && !isSameStart(parseInst(inst).start, start);
  return zombie || reused ? "dead" : "alive";
}

/** "self" for an own row, and else the liveness of its owner, as `probe` tells it. */
export function ownerLiveness(row, self = thisProcess, probe = liveness) {
  if (row.isOwn(self)) return "self";
  return row.owner === null ? "unknown" : probe({ pid: row.owner, inst: row.inst });
}
