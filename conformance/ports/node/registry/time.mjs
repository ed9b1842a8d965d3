// Stamps and ages. An instant is a number of milliseconds since the Unix epoch.

const STAMP = /^([0-9]{4}-[0-9]{2}-[0-9]{2})_([0-9]{2}:[0-9]{2}:[0-9]{2})(Z?)$/;
const DAY_MS = 86_400_000;
const offsetFormats = new Map();

/** REG-21 */
export const formatStamp = (instant) => `${new Date(instant).toISOString().slice(0, 19).replace("T", "_")}Z`;

/** The instant that a stamp names, or null. One without Z is read in the IANA time zone `zone` (REG-22). */
export function parseStamp(stamp, zone = "UTC") {
  const [, date, time, utc] = STAMP.exec(stamp) ?? [];
  const wallClock = Date.parse(`${date}T${time}Z`);
  // Date rolls 31 February over into March, which the round trip reveals (REG-23).
  if (!date || Number.isNaN(wallClock) || formatStamp(wallClock) !== `${date}_${time}Z`) return null;
  return utc || zone === "UTC" ? wallClock : fromZone(wallClock, zone);
}

/** Whether `instant` is `limitMs` old at `now`, or null if its age is unknown (REG-24). */
export function ageReached(instant, now, limitMs) {
  return instant === null || instant > now ? null : now - instant >= limitMs;
}

function fromZone(wallClock, zone) {
  // The offset after a change of the clocks goes first: in a repeated hour, it gives the later instant.
  const after = offsetAt(wallClock + DAY_MS, zone);
  return wallClock - (offsetAt(wallClock - after, zone) === after ? after : offsetAt(wallClock - DAY_MS, zone));
}

function offsetAt(instant, timeZone) {
  if (!offsetFormats.has(timeZone)) {
    offsetFormats.set(timeZone, new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" }));
  }
  const text = offsetFormats.get(timeZone).format(instant);
  const [, sign, hours = 0, minutes = 0, seconds = 0] = /GMT(?:(.)(\d+):(\d+)(?::(\d+))?)?/.exec(text);
  return (sign === "+" ? 1000 : -1000) * (hours * 3600 + minutes * 60 + Number(seconds));
}
