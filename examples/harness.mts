// Delegates one read-only task from TypeScript: node harness.mts TASK.
// Before Node 22.18, compile it first with `npx tsc`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

/** The part of `subagent schema result` that is used here. */
interface Result {
  stopReason: string;
  output: { text: string }[];
  diagnostic?: string;
  notices?: string[];
}

/** Its message is safe to show to a parent model. */
class DelegationError extends Error {}

/** Gives the answer, and after it the label of any notice. */
async function delegate(task: string): Promise<string> {
  const flags = ["--json", "--permission-mode=read-only", "--timeout=10m"];
  // The task goes through stdin, where it cannot be taken for a flag.
  // Stderr, which has the real cause of a failure, stays with the operator.
  const child = spawn("subagent", ["run", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
  // A command that refuses its flags does not read the task.
  child.stdin.on("error", () => {}).end(task);
  const [json] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (json === "") {
    throw new DelegationError("The task was refused.");
  }
  const result: Result = JSON.parse(json);
  if (result.stopReason !== "completed") {
    throw new DelegationError(result.diagnostic ?? result.stopReason);
  }
  const notices = (result.notices ?? []).map((label) => `Notice: ${label}`);
  return [...result.output.map((block) => block.text), ...notices].join("\n\n");
}

try {
  console.log(await delegate(process.argv[2] ?? ""));
} catch (error) {
  if (!(error instanceof DelegationError)) {
    throw error;
  }
  console.log(error.message);
  process.exitCode = 1;
}
