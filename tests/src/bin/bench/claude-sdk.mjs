// One delegation for each line on stdin; prints its milliseconds until the result.
import { createInterface } from "node:readline";
import { query } from "@anthropic-ai/claude-agent-sdk";

// The same as our mode read-only.
const options = { tools: ["Read", "Glob", "Grep"], settingSources: ["user"], persistSession: false };
for await (const prompt of createInterface({ input: process.stdin })) {
  const began = performance.now();
  let line = "";
  for await (const message of query({ prompt, options })) {
    if (message.type === "result") {
      line = `${performance.now() - began} ${message.result}`;
    }
  }
  console.log(line);
}
