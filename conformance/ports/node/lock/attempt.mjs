/** Runs a step whose failure does no harm, and gives undefined if it fails. */
export function attempt(step) {
  try {
    return step();
  } catch {
    return undefined;
  }
}
