// One delegation for each line on stdin; prints its milliseconds.
import { createInterface } from "node:readline";
import { Subagent } from "subagent";

const agents = await Subagent.connect();
for await (const task of createInterface({ input: process.stdin })) {
  const began = performance.now();
  const { text } = await agents.run(task);
  console.log(performance.now() - began, text);
}
await agents.close();
