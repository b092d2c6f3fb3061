// Generated. Do not edit; run: cargo run -q -- schema acp | python3 xtask/clients/generate.py

/** The options of `subagent run`. Those of a prompt beat those of its session. */
export interface RunOptions {
  /** A provider of the profile, or codex or claude. */
  provider?: string | null;
  /** Several providers, which work as attempts. */
  providers?: Array<string>;
  /** A tool of the profile to take as a preset. */
  tool?: string | null;
  /** What the agent may do, such as read-only, workspace-write or ask. */
  permissionMode?: string | null;
  /** More folders that it may write in. */
  addDirs?: Array<string>;
  /** Whether its commands may use the network. */
  network?: boolean;
  /** Variables for the agent. */
  env?: Record<string, string>;
  /** Overrides of Codex's own settings, each KEY=VALUE. */
  codexConfig?: Array<string>;
  /** A profile of Codex's own. */
  codexProfile?: string | null;
  /** Another pinned version of Codex. */
  codexVersion?: string | null;
  /** A codex in place of the pinned one. */
  codexPath?: string | null;
  /** How long to wait for Codex's MCP servers. */
  mcpStartupTimeout?: Limit | null;
  /** The wait between SIGTERM and SIGKILL. */
  disposeGraceMs?: number | null;
  /** Whether the agent works in a copy of the checkout. */
  worktree?: boolean;
  /** Whether the edits of that copy are applied if the run completes. */
  apply?: boolean;
  /** Where their patch is saved. */
  patch?: string | null;
  /** With false, the conversation is not kept, and the session takes no second prompt. */
  keep?: boolean | null;
  /** With false, the run is not recorded. */
  record?: boolean | null;
  /** A kept conversation to continue. */
  resume?: string | null;
  /** A few words that name the run. */
  label?: string | null;
  /** Whether the run goes on if the client leaves. It then cannot ask the client for approval. */
  detach?: boolean;
  /** With true, the run's events come as `_subagent/event`, in place of `session/update`. */
  events?: boolean;
  /** The limit of a whole run. The default is none, or 1h for a tool. */
  timeout?: Limit | null;
  /** How long a run may make no progress. The default is no limit. */
  idleTimeout?: Limit | null;
  /** How long the agent may take to get ready. The default is 60s. */
  startupTimeout?: Limit | null;
  /** How long a request for approval waits before it is denied. The default is 5m. */
  approvalTimeout?: Limit | null;
  /** With true, a request for approval that has no terminal waits for `subagent approve` or `deny`. */
  waitForApproval?: boolean | null;
  /** The most input plus output tokens of a run. */
  tokenBudget?: number | null;
  /** A JSON Schema that the answer must match: a table, or a file beside the profile. */
  outputSchema?: OutputSchema | null;
  /** Standing instructions beside the task. */
  persona?: string | null;
  /** The model, in place of the one in the agent's own settings. */
  model?: string | null;
  /** The reasoning effort, such as low, medium or high. */
  effort?: string | null;
  /** With false, the agent's shell is switched off. */
  shell?: boolean | null;
  /** With false, the agent's web search is switched off. */
  webSearch?: boolean | null;
  /** With false, the agent's own subagents are switched off. */
  subagents?: boolean | null;
  /** Images to show with the task. */
  images?: Array<ImageFile> | null;
  /** Text files to add to the task. */
  attachments?: Array<Attachment> | null;
  /** A shell command, with the network, that prepares a new copy and the place of the check. */
  setup?: string | null;
  /** A shell command that the checkout must pass with the edits of a copy merged in. */
  check?: string | null;
  /** Files that the agent may not change, as lines of a .gitignore. Those of a provider, a tool and flags add up. */
  protect?: Array<string> | null;
  /** How often the agent may repair edits that fail the check. The default is 2. */
  repairs?: number | null;
  /** The limit of each check, and of the set-up. The default is 10m. */
  checkTimeout?: Limit | null;
  /** With true, the check may use the network. */
  checkNetwork?: boolean | null;
  /** With true, the check and the set-up run the agent's code with all of your rights. */
  dangerouslyCheckWithoutSandbox?: boolean | null;
  /** How many copies work on the task at once, up to 16. The default is 1. */
  attempts?: number | null;
}

/** A duration such as 90s, 10m or 1h. */
export type Limit = string;

/** OutputSchema */
export type OutputSchema = string | Record<string, unknown>;

/** The path of a PNG, JPEG, GIF or WebP file. */
export type ImageFile = string;

/** AttachmentForm */
export interface AttachmentForm {
  name: string;
  text: string;
}

/** Text beside the task. A profile gives the path of its file. */
export type Attachment = string | AttachmentForm;

/** ListParams */
export interface ListParams {
  /** The workspace whose runs are meant. The default is all of them. */
  cwd?: string | null;
  /** The most runs. The default is 50. */
  limit?: number | null;
}

/** RunParams */
export interface RunParams {
  run: number;
  /** Where the caller works. If it is given, a run of another checkout is refused. */
  cwd?: string | null;
}

/** CheckParams */
export interface CheckParams {
  run: number;
  /** Where the caller works. If it is given, a run of another checkout is refused. */
  cwd?: string | null;
  /** A command in place of the run's own. */
  check?: string | null;
  checkTimeout?: Limit | null;
}

/** ReviewParams */
export interface ReviewParams {
  cwd: string;
  /** What to pay attention to. */
  focus?: string | null;
  /** Review what has changed since HEAD parted from this, in place of the uncommitted changes. */
  base?: string | null;
  /** Review this commit. */
  commit?: string | null;
  /** Review only what is staged. */
  staged?: boolean;
  /** Review only these files and folders. */
  paths?: Array<string>;
  /** The priority, from 0 to 3, from which a finding keeps the change from passing. The default is 3. */
  failOn?: number | null;
  options?: RunOptions | null;
}

/** The outcome of a delegation. */
export interface RunResult {
  /** The run's number, if it was recorded. */
  run?: number | null;
  /** Why the turn ended. */
  stopReason: StopReason;
  /** The answer, or the best answer seen before the run stopped. */
  output: Array<Block>;
  /** The answer to an output schema, as JSON. */
  value?: unknown;
  /** The findings of a review, if its answer could be read. */
  review?: Review | null;
  /** What blocked or changed the run without failing it, as fixed labels. */
  notices?: Array<NoticeKind>;
  /** The provider that answered, if there was more than one to do so. */
  provider?: string | null;
  /** The sandbox that was in force. */
  sandbox?: Sandbox | null;
  /** The failure as text that is safe to show to a parent model. */
  diagnostic?: string | null;
  /** The facts of the failure. */
  failure?: Failure | null;
  /** The tokens used, if the agent reported any. */
  usage?: Usage | null;
  /** The id to resume, if the conversation was kept. */
  conversation?: ConversationId | null;
  changes?: Changes | null;
  /** Each run of the check. */
  checks?: Array<Check>;
  /** Every attempt, if there were several. The rest is about the chosen one, but for the usage. */
  attempts?: Array<Attempt>;
}

/** Why a turn ended. */
export type StopReason = "completed" | "aborted" | "error" | "max-tokens" | "refusal";

/** Text, byte for byte as the agent gave it. */
export interface TextBlock {
  type: "text";
  /** The text. */
  text: string;
}

/** A piece of an answer. */
export type Block = TextBlock;

/** A reviewer's judgement of a change. It displays as text for a person or a parent model, and with `{:#}` its findings have their numbers. */
export interface Review {
  /** Whether the change is sound. */
  verdict: ReviewVerdict;
  /** The reasons, in a few sentences. */
  summary: string;
  /** The problems, worst first. */
  findings: Array<Finding>;
  /** The files of the change that the reviewer was not given. */
  leftOut?: Array<LeftOut>;
}

/** A reviewer's judgement in one word. */
export type ReviewVerdict = "correct" | "incorrect" | "no-changes" | "not-reviewed";

/** One problem in a change. */
export interface Finding {
  /** Its place in the review, from 1. */
  number: number;
  /** The problem in one line. */
  title: string;
  /** Why it is one. */
  body: string;
  /** From 0, the worst, to 3. It is missing if the reviewer gave none. */
  priority: number | null;
  /** Its file, from the repository's root. It is missing if that lies outside the repository. */
  path: string | null;
  /** Its first line, from 1. */
  startLine: number;
  /** Its last line. */
  endLine: number;
  /** Whether those lines exist. */
  location: Location;
}

/** Whether the place that a reviewer names exists. */
export type Location = "unchecked" | "found" | "missing" | "outside";

/** A file of a change that is not in its review. */
export interface LeftOut {
  /** Its path, from the repository's root. */
  path: string;
  /** Why it is not. */
  reason: Omission;
}

/** Why a file was left out of a review. */
export type Omission = "binary" | "lock-file" | "generated" | "too-large" | "other-repository" | "unmerged" | "unreadable";

/** What a [`Notice`] is about. It displays as a fixed label, safe to show to a parent model. */
export type NoticeKind = "sandbox-broken" | "agent-refused" | "mcp-server-not-ready" | "setting-overridden" | "variable-withheld" | "review-unreadable" | "fell-back" | "copy-incomplete" | "checked-apart" | "model-unknown" | "review-compacted" | "edits-left-behind" | "pass-in-doubt" | "value-masked";

/** What an agent's commands could do without asking. */
export type Sandbox = "read-only" | "workspace-write" | "full-access";

/** The typed facts of a failure. */
export interface Failure {
  /** Where the run was when it failed. */
  stage: string;
  /** What went wrong. */
  category: string;
  /** The kind of remedy that it needs. */
  class: FailureClass;
  /** When a limit is lifted, in seconds since 1970, if that is known. */
  retryAt?: number | null;
  /** The model endpoint's HTTP status. */
  httpStatus: number | null;
  /** The agent's exit code. */
  exitCode: number | null;
  /** The signal that ended the agent. */
  signal: number | null;
}

/** The kind of remedy that a failure needs. It is a fixed label, safe to show to a parent model. */
export type FailureClass = "auth" | "limit" | "transient" | "config" | "task" | "unknown";

/** The tokens of a whole run, over all its turns. */
export interface Usage {
  /** Tokens sent to the model, the cached ones included. */
  inputTokens: number;
  /** The part of the input that came from the prompt cache. */
  cachedInputTokens: number;
  /** Tokens that the model wrote, its reasoning included. */
  outputTokens: number;
  /** The part of the output that was reasoning. */
  reasoningTokens: number;
  /** What they cost in US dollars, if the agent itself says. */
  costUsd?: number | null;
}

/** The opaque name of a kept conversation. It is for the host; `Debug` does not show it. */
export type ConversationId = string;

/** The edits of a run with --worktree. */
export interface Changes {
  /** Where the patch is, if any file changed. */
  patch: string | null;
  /** The files in it. */
  files: Array<FileChange>;
  /** What the agent wrote that no patch can hold. */
  skipped: Array<string>;
  /** Whether the checkout has the edits now. */
  applied: boolean;
  /** The files that applying them has really written or removed. */
  written: Array<string>;
  /** The files whose edits by an earlier run of the conversation the checkout lacks. Applying this run does not write them. */
  lost?: Array<string>;
  /** The files in which the edits throw the user's uncommitted work away. */
  discards?: Array<string>;
  /** The added files that replace tracked ones which the checkout lacked, as a sparse one does. */
  unseen?: Array<string>;
  /** The files that still hold the markers of a conflict. Only a reply can make them fit to apply. */
  unresolved?: Array<string>;
  /** What the agent wrote that git ignores. It is not in the patch. */
  ignored: Array<IgnoredFile>;
}

/** What became of one file. */
export interface FileChange {
  /** From the root of the repository. */
  path: string;
  /** One of added, modified, deleted and renamed. */
  change: string;
  /** The old path of a renamed file. */
  from?: string | null;
}

/** A file or folder that the agent wrote and that git ignores. */
export interface IgnoredFile {
  /** From the root of the repository. */
  path: string;
  /** One of saved (it is applied if it is named), large (it is set aside) and cache (it is not kept). */
  fate: string;
}

/** One run of the check. */
export interface Check {
  /** Its number, from 1. */
  round: number;
  /** Whether the edits passed. */
  passed: boolean;
  /** Its exit code, unless it ran out of time, was killed or was not run. */
  exitCode: number | null;
  /** How long it took. */
  milliseconds: number;
  /** Up to 1,000 edited files that it passed without reading, and so has not tested. */
  unread?: Array<string>;
}

/** One of several attempts. */
export interface Attempt {
  run: number | null;
  stopReason: StopReason;
  usage: Usage | null;
  changes: Changes | null;
  checks: Array<Check>;
}

/** A request for permission. Its texts come from the agent: do not trust them, or print them raw. */
export interface Approval {
  /** What kind of thing is asked for. */
  kind: ApprovalKind;
  /** The command, the files, the call or the permissions, whole. */
  subject: string;
  /** Why the agent wants it. */
  reason: string | null;
  /** The directory that a command would run in. */
  directory: string | null;
  /** What a file change would do. Past 64 KiB it is cut, and says so. */
  diff: string | null;
}

/** What kind of thing the agent wants to do. */
export type ApprovalKind = "command" | "file-change" | "tool" | "permissions";

/** What an error has under `data.subagent`. */
export interface ErrorData {
  kind: Fault;
  /** The result, if a run has ended so. */
  result?: RunResult | null;
}

/** Why a request has failed. */
export type Fault = "refused" | "failed" | "conflict";

/** The parameters of the notification `_subagent/event`. */
export interface EventParams {
  sessionId: string;
  /** Whose it is, from 1, if there are several attempts. */
  attempt?: number | null;
  event: Event;
}

/** A piece of a message, which may or may not become the answer. */
export interface MessageDeltaEvent {
  type: "message-delta";
  /** The piece. */
  text: string;
}

/** A command began. */
export interface CommandStartedEvent {
  type: "command-started";
  /** Pairs it with its end. */
  id: string;
  /** The command line. */
  command: string;
}

/** A command ended. */
export interface CommandFinishedEvent {
  type: "command-finished";
  /** Pairs it with its start. */
  id: string;
  /** How it ended. */
  status: Status;
  /** Its exit code, if the agent reported one. */
  exitCode: number | null;
  /** The last 4,096 bytes of its output, if it had any. */
  output?: string | null;
}

/** The agent changed files, or tried to. */
export interface FileChangeEvent {
  type: "file-change";
  /** The files. */
  paths: Array<string>;
  /** How it ended. */
  status: Status;
}

/** A call of any other tool began or ended. */
export interface ToolCallEvent {
  type: "tool-call";
  /** The same for all events of one call. */
  id: string;
  /** The tool. */
  name: string;
  /** How far it is. */
  status: Status;
}

/** The agent's plan, whole. */
export interface PlanEvent {
  type: "plan";
  /** Its steps, in order. */
  steps: Array<PlanStep>;
}

/** A request for permission was decided. */
export interface PermissionEvent {
  type: "permission";
  /** What was asked for, such as `command execution`. */
  request: string;
  /** Whether it may go ahead. */
  allowed: boolean;
  /** The command, the files or the call, if the agent named them. */
  subject?: string | null;
}

/** The agent met an error and will try again. This does not count as progress. */
export interface RetryEvent {
  type: "retry";
  /** The agent's words, with forwarded credentials masked. */
  message: string;
}

/** The agent warned of something. This does not count as progress. */
export interface WarningEvent {
  type: "warning";
  /** The agent's words, with forwarded credentials masked. */
  message: string;
}

/** A turn of a run [with follow-ups](crate::Request::with_follow_ups) has its result. The events of any other run just end. */
export interface TurnEndedEvent {
  type: "turn-ended";
  /** Why it ended. */
  stopReason: StopReason;
}

/** The consumer fell behind, and events were dropped here. */
export interface MissedEvent {
  type: "missed";
  /** How many. */
  count: number;
}

/** The host began to check the agent's edits. */
export interface CheckStartedEvent {
  type: "check-started";
  /** Its number, from 1. */
  round: number;
}

/** That check ended. */
export interface CheckFinishedEvent {
  type: "check-finished";
  /** Its number. */
  round: number;
  /** Whether the edits passed. */
  passed: boolean;
  /** Its exit code, if it exited. */
  exitCode: number | null;
}

/** A message is whole, so the next piece begins another. Not every agent says so. */
export interface MessageEndedEvent {
  type: "message-ended";
}

/** A host began a run. This is its first event. */
export interface RunStartedEvent {
  type: "run-started";
  /** Its number, if it is recorded. */
  run: number | null;
  /** The name of its provider. */
  provider: string;
}

/** The agent said which model it works with. */
export interface ModelEvent {
  type: "model";
  /** The model's name. */
  name: string;
}

/** More tokens were counted. */
export interface UsageEvent {
  type: "usage";
  /** All that this agent has used so far. */
  usage: Usage;
}

/** The agent took a text into its running turn. */
export interface SteeredEvent {
  type: "steered";
  /** The text. */
  text: string;
}

/** A request for permission waits for an answer from another process. */
export interface ApprovalWaitingEvent {
  type: "approval-waiting";
  /** Its number within the run, from 1. */
  number: number;
  /** The command, the files or the call. */
  subject: string;
}

/** The model's context was full, so the agent replaced what came before with a summary. */
export interface CompactedEvent {
  type: "compacted";
}

/** Something that happened during a run. */
export type Event = MessageDeltaEvent | CommandStartedEvent | CommandFinishedEvent | FileChangeEvent | ToolCallEvent | PlanEvent | PermissionEvent | RetryEvent | WarningEvent | TurnEndedEvent | MissedEvent | CheckStartedEvent | CheckFinishedEvent | MessageEndedEvent | RunStartedEvent | ModelEvent | UsageEvent | SteeredEvent | ApprovalWaitingEvent | CompactedEvent;

/** How far a command, change, call or step is. */
export type Status = "pending" | "running" | "completed" | "failed" | "declined";

/** One step of an [`Event::Plan`]. */
export interface PlanStep {
  /** What is to be done. */
  text: string;
  /** How far it is. */
  status: Status;
}

/** RunList */
export interface RunList {
  /** Newest first. */
  runs: Array<ListedRun>;
}

/** ListedRun */
export interface ListedRun {
  run: number;
  /** One of running, queued and lost, or its stop reason. */
  state: string;
  title: string;
  label: string | null;
  workspace: string;
  provider: string;
  model: string | null;
  /** The id with which its session can be loaded. */
  session: string | null;
  /** In milliseconds since 1970. */
  startedAt: number;
  usage: Usage | null;
}

/** Diff */
export interface Diff {
  /** The edits as a patch, which is empty if there are none. Of a live run, it has those so far. */
  patch: string;
}

/** Applied */
export interface Applied {
  changes: Changes;
  /** Whether the run's own check passed on exactly what the checkout has now. It is missing if the run had none. */
  checked: boolean | null;
}

/** Verdict */
export interface Verdict {
  passed: boolean;
  failure: Failure | null;
  /** Why it did not pass, with the end of the check's output. */
  cause: string | null;
  check: Check | null;
  /** The files in which the checkout has lost applied edits. The check has run with those put back. */
  putBack: Array<string>;
  /** Why a pass may not hold. */
  notices: Array<NoticeKind>;
}

/** Reviewed */
export interface Reviewed {
  result: RunResult;
  /** Whether the whole change was judged, and has no finding that is too bad. */
  passed: boolean;
}
