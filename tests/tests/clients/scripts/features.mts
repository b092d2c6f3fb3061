// Events, a reply, and each kind of error.
import assert from "node:assert";
import { Failed, Refused, Subagent } from "subagent";

const agents = await Subagent.connect({ provider: "codex" });
const run = await agents.start("Run: echo seen");
for await (const event of run) {
  if (event.type === "command-finished") console.log(event.output?.trim());
}
console.log((await run.answer()).text);
const kept = await agents.start("Turn a", { keep: true });
await kept.answer();
console.log((await kept.reply("Turn b")).text);
const unheard = await agents.start("Turn a", { keep: true, codexPath: "/bin/false" });
await assert.rejects(unheard.answer(), Failed);
await assert.rejects(unheard.reply("Again"), Refused);

await agents.run("Fail.").catch((error) => {
  assert(error instanceof Failed);
  assert(error.message.includes("wording") && !error.diagnostic?.includes("wording"));
  console.log("failed", error.failureClass);
});
await agents.run("Say hello.", { provider: "nobody" }).catch((error) => {
  assert(error instanceof Refused);
  console.log("refused");
});
const onApproval = () => {
  console.log("denied");
  throw new Error("a handler that throws allows nothing");
};
await agents.run("Run: touch denied", { permissionMode: "ask", onApproval });
await agents.close();
