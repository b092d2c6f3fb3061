/** Hand a task to a coding agent, and get back one answer. A thin client of `subagent acp`. */

export { type Connection, type Options, type ReviewOptions, Subagent } from "./client.js";
export { Cancelled, Conflict, Failed, Refused, SubagentError } from "./errors.js";
export { Answer, type ApprovalHandler, Run } from "./run.js";
export type * from "./types.js";
