// One delegation for each line on stdin; prints its milliseconds.
import { createInterface } from "node:readline";
import { Codex } from "@openai/codex-sdk";

const codex = new Codex();
for await (const task of createInterface({ input: process.stdin })) {
  const began = performance.now();
  const thread = codex.startThread({ skipGitRepoCheck: true, approvalPolicy: "never" });
  const { finalResponse } = await thread.run(task);
  console.log(performance.now() - began, finalResponse);
}
