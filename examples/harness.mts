// Six tasks, two at a time, on Codex and Claude Code. Run it in a git checkout.
import { type Approval, Cancelled, Subagent } from "subagent";
import { z } from "zod";

const onApproval = async (request: Approval) => request.subject.includes("touch approved");
const agents = await Subagent.connect({ provider: "codex" });
const [plain, typed] = await Promise.all([
  agents.run("Say hello."),
  agents.run("Count the files.", { provider: "claude", output: z.object({ files: z.number() }) }),
]);
const steered = await agents.start("Wait for a word, and repeat it.");
const cancelled = await agents.start("Think for ever.", { provider: "claude" });
await Promise.all([steered.steer("The word is plum."), cancelled.cancel()]);
await cancelled.answer().then(console.log, (error) => {
  if (!(error instanceof Cancelled)) throw error;
});
console.log(plain.text, typed.value.files, (await steered.answer()).text);
const [approved, edit] = await Promise.all([
  agents.run("Run: touch approved", { provider: "claude", permissionMode: "ask", onApproval }),
  agents.run("Run: echo 42 > answer", { permissionMode: "workspace-write", worktree: true }),
]);
if ((await agents.check(edit.run, "grep 42 answer")).passed) {
  console.log(approved.text, (await agents.apply(edit.run)).changes.written);
}
await agents.close();
