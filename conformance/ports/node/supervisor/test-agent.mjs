// The test agent of spec/supervisor.md, which is also an example of a worker.

import { once } from "node:events";
import { serve } from "./worker.mjs";

const history = [];

await serve(async ({ text, trust, signal, emit, ask }) => {
  history.push(text);
  if (text === "exit") process.exit(0);
  if (text === "fail") throw new Error("failed as asked");
  if (text === "wait") {
    await once(signal, "abort");
    throw signal.reason;
  }
  if (text === "ask") {
    let answer = await ask("first plan");
    while (!answer.approved) answer = await ask(answer.feedback);
    return trust;
  }
  const count = text.match(/^count (\d+)$/)?.[1];
  if (count === undefined) return history.join(" ");
  for (let number = 0; number < Number(count); number++) emit("count", number);
  return "counted";
});
