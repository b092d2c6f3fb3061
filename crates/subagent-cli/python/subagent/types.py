"""Generated. Do not edit; run: cargo run -q -- schema acp | python3 xtask/clients/generate.py"""

# fmt: off
# ruff: noqa
from __future__ import annotations

from typing import Any, Literal, TypedDict

from pydantic import BaseModel, Field



class RunOptions(TypedDict, total=False):
    'The options of `subagent run`. Those of a prompt beat those of its session.'
    provider: str | None
    'A provider of the profile, or codex or claude.'
    providers: list[str]
    'Several providers, which work as attempts.'
    tool: str | None
    'A tool of the profile to take as a preset.'
    permission_mode: str | None
    'What the agent may do, such as read-only, workspace-write or ask.'
    add_dirs: list[str]
    'More folders that it may write in.'
    network: bool | None
    'Whether its commands may use the network.'
    env: dict[str, str] | None
    'Variables for the agent.'
    codex_config: list[str]
    "Overrides of Codex's own settings, each KEY=VALUE."
    codex_profile: str | None
    "A profile of Codex's own."
    codex_version: str | None
    'Another pinned version of Codex.'
    codex_path: str | None
    'A codex in place of the pinned one.'
    mcp_startup_timeout: Limit | None
    "How long to wait for Codex's MCP servers."
    dispose_grace_ms: int | None
    'The wait between SIGTERM and SIGKILL.'
    worktree: bool | None
    'Whether the agent works in a copy of the checkout.'
    apply: bool | None
    'Whether the edits of that copy are applied if the run completes.'
    patch: str | None
    'Where their patch is saved.'
    keep: bool | None
    'With false, the conversation is not kept, and the session takes no second prompt.'
    record: bool | None
    'With false, the run is not recorded.'
    resume: str | None
    'A kept conversation to continue.'
    label: str | None
    'A few words that name the run.'
    detach: bool | None
    'Whether the run goes on if the client leaves. It then cannot ask the client for approval.'
    events: bool | None
    "With true, the run's events come as `_subagent/event`, in place of `session/update`."
    timeout: Limit | None
    'The limit of a whole run. The default is none, or 1h for a tool.'
    idle_timeout: Limit | None
    'How long a run may make no progress. The default is no limit.'
    startup_timeout: Limit | None
    'How long the agent may take to get ready. The default is 60s.'
    approval_timeout: Limit | None
    'How long a request for approval waits before it is denied. The default is 5m.'
    wait_for_approval: bool | None
    'With true, a request for approval that has no terminal waits for `subagent approve` or `deny`.'
    token_budget: int | None
    'The most input plus output tokens of a run.'
    output_schema: OutputSchema | None
    'A JSON Schema that the answer must match: a table, or a file beside the profile.'
    persona: str | None
    'Standing instructions beside the task.'
    model: str | None
    "The model, in place of the one in the agent's own settings."
    effort: str | None
    'The reasoning effort, such as low, medium or high.'
    shell: bool | None
    "With false, the agent's shell is switched off."
    web_search: bool | None
    "With false, the agent's web search is switched off."
    subagents: bool | None
    "With false, the agent's own subagents are switched off."
    images: list[ImageFile] | None
    'Images to show with the task.'
    attachments: list[Attachment] | None
    'Text files to add to the task.'
    setup: str | None
    'A shell command, with the network, that prepares a new copy and the place of the check.'
    check: str | None
    'A shell command that the checkout must pass with the edits of a copy merged in.'
    protect: list[str] | None
    'Files that the agent may not change, as lines of a .gitignore. Those of a provider, a tool and flags add up.'
    repairs: int | None
    'How often the agent may repair edits that fail the check. The default is 2.'
    check_timeout: Limit | None
    'The limit of each check, and of the set-up. The default is 10m.'
    check_network: bool | None
    'With true, the check may use the network.'
    dangerously_check_without_sandbox: bool | None
    "With true, the check and the set-up run the agent's code with all of your rights."
    attempts: int | None
    'How many copies work on the task at once, up to 16. The default is 1.'


class AttachmentForm(TypedDict, total=False):
    'AttachmentForm'
    name: str
    text: str


class RunResult(BaseModel):
    'The outcome of a delegation.'
    run: int | None = Field(alias='run', default=None)
    "The run's number, if it was recorded."
    stop_reason: StopReason = Field(alias='stopReason')
    'Why the turn ended.'
    output: list[Block] = Field(alias='output')
    'The answer, or the best answer seen before the run stopped.'
    value: Any | None = Field(alias='value', default=None)
    'The answer to an output schema, as JSON.'
    review: Review | None = Field(alias='review', default=None)
    'The findings of a review, if its answer could be read.'
    notices: list[NoticeKind] = Field(alias='notices', default_factory=list)
    'What blocked or changed the run without failing it, as fixed labels.'
    provider: str | None = Field(alias='provider', default=None)
    'The provider that answered, if there was more than one to do so.'
    sandbox: Sandbox | None = Field(alias='sandbox', default=None)
    'The sandbox that was in force.'
    diagnostic: str | None = Field(alias='diagnostic', default=None)
    'The failure as text that is safe to show to a parent model.'
    failure: Failure | None = Field(alias='failure', default=None)
    'The facts of the failure.'
    usage: Usage | None = Field(alias='usage', default=None)
    'The tokens used, if the agent reported any.'
    conversation: ConversationId | None = Field(alias='conversation', default=None)
    'The id to resume, if the conversation was kept.'
    changes: Changes | None = Field(alias='changes', default=None)
    checks: list[Check] = Field(alias='checks', default_factory=list)
    'Each run of the check.'
    attempts: list[Attempt] = Field(alias='attempts', default_factory=list)
    'Every attempt, if there were several. The rest is about the chosen one, but for the usage.'


class TextBlock(BaseModel):
    'Text, byte for byte as the agent gave it.'
    type: Literal["text"] = Field(alias='type')
    text: str = Field(alias='text')
    'The text.'


class Review(BaseModel):
    "A reviewer's judgement of a change. It displays as text for a person or a parent model, and with `{:#}` its findings have their numbers."
    verdict: ReviewVerdict = Field(alias='verdict')
    'Whether the change is sound.'
    summary: str = Field(alias='summary')
    'The reasons, in a few sentences.'
    findings: list[Finding] = Field(alias='findings')
    'The problems, worst first.'
    left_out: list[LeftOut] = Field(alias='leftOut', default_factory=list)
    'The files of the change that the reviewer was not given.'


class Finding(BaseModel):
    'One problem in a change.'
    number: int = Field(alias='number')
    'Its place in the review, from 1.'
    title: str = Field(alias='title')
    'The problem in one line.'
    body: str = Field(alias='body')
    'Why it is one.'
    priority: int | None = Field(alias='priority')
    'From 0, the worst, to 3. It is missing if the reviewer gave none.'
    path: str | None = Field(alias='path')
    "Its file, from the repository's root. It is missing if that lies outside the repository."
    start_line: int = Field(alias='startLine')
    'Its first line, from 1.'
    end_line: int = Field(alias='endLine')
    'Its last line.'
    location: Location = Field(alias='location')
    'Whether those lines exist.'


class LeftOut(BaseModel):
    'A file of a change that is not in its review.'
    path: str = Field(alias='path')
    "Its path, from the repository's root."
    reason: Omission = Field(alias='reason')
    'Why it is not.'


class Failure(BaseModel):
    'The typed facts of a failure.'
    stage: str = Field(alias='stage')
    'Where the run was when it failed.'
    category: str = Field(alias='category')
    'What went wrong.'
    class_: FailureClass = Field(alias='class')
    'The kind of remedy that it needs.'
    retry_at: int | None = Field(alias='retryAt', default=None)
    'When a limit is lifted, in seconds since 1970, if that is known.'
    http_status: int | None = Field(alias='httpStatus')
    "The model endpoint's HTTP status."
    exit_code: int | None = Field(alias='exitCode')
    "The agent's exit code."
    signal: int | None = Field(alias='signal')
    'The signal that ended the agent.'


class Usage(BaseModel):
    'The tokens of a whole run, over all its turns.'
    input_tokens: int = Field(alias='inputTokens')
    'Tokens sent to the model, the cached ones included.'
    cached_input_tokens: int = Field(alias='cachedInputTokens')
    'The part of the input that came from the prompt cache.'
    output_tokens: int = Field(alias='outputTokens')
    'Tokens that the model wrote, its reasoning included.'
    reasoning_tokens: int = Field(alias='reasoningTokens')
    'The part of the output that was reasoning.'
    cost_usd: float | None = Field(alias='costUsd', default=None)
    'What they cost in US dollars, if the agent itself says.'


class Changes(BaseModel):
    'The edits of a run with --worktree.'
    patch: str | None = Field(alias='patch')
    'Where the patch is, if any file changed.'
    files: list[FileChange] = Field(alias='files')
    'The files in it.'
    skipped: list[str] = Field(alias='skipped')
    'What the agent wrote that no patch can hold.'
    applied: bool = Field(alias='applied')
    'Whether the checkout has the edits now.'
    written: list[str] = Field(alias='written')
    'The files that applying them has really written or removed.'
    lost: list[str] = Field(alias='lost', default_factory=list)
    'The files whose edits by an earlier run of the conversation the checkout lacks. Applying this run does not write them.'
    discards: list[str] = Field(alias='discards', default_factory=list)
    "The files in which the edits throw the user's uncommitted work away."
    unseen: list[str] = Field(alias='unseen', default_factory=list)
    'The added files that replace tracked ones which the checkout lacked, as a sparse one does.'
    unresolved: list[str] = Field(alias='unresolved', default_factory=list)
    'The files that still hold the markers of a conflict. Only a reply can make them fit to apply.'
    ignored: list[IgnoredFile] = Field(alias='ignored')
    'What the agent wrote that git ignores. It is not in the patch.'


class FileChange(BaseModel):
    'What became of one file.'
    path: str = Field(alias='path')
    'From the root of the repository.'
    change: str = Field(alias='change')
    'One of added, modified, deleted and renamed.'
    from_: str | None = Field(alias='from', default=None)
    'The old path of a renamed file.'


class IgnoredFile(BaseModel):
    'A file or folder that the agent wrote and that git ignores.'
    path: str = Field(alias='path')
    'From the root of the repository.'
    fate: str = Field(alias='fate')
    'One of saved (it is applied if it is named), large (it is set aside) and cache (it is not kept).'


class Check(BaseModel):
    'One run of the check.'
    round: int = Field(alias='round')
    'Its number, from 1.'
    passed: bool = Field(alias='passed')
    'Whether the edits passed.'
    exit_code: int | None = Field(alias='exitCode')
    'Its exit code, unless it ran out of time, was killed or was not run.'
    milliseconds: int = Field(alias='milliseconds')
    'How long it took.'
    unread: list[str] = Field(alias='unread', default_factory=list)
    'Up to 1,000 edited files that it passed without reading, and so has not tested.'


class Attempt(BaseModel):
    'One of several attempts.'
    run: int | None = Field(alias='run')
    stop_reason: StopReason = Field(alias='stopReason')
    usage: Usage | None = Field(alias='usage')
    changes: Changes | None = Field(alias='changes')
    checks: list[Check] = Field(alias='checks')


class Approval(BaseModel):
    'A request for permission. Its texts come from the agent: do not trust them, or print them raw.'
    kind: ApprovalKind = Field(alias='kind')
    'What kind of thing is asked for.'
    subject: str = Field(alias='subject')
    'The command, the files, the call or the permissions, whole.'
    reason: str | None = Field(alias='reason')
    'Why the agent wants it.'
    directory: str | None = Field(alias='directory')
    'The directory that a command would run in.'
    diff: str | None = Field(alias='diff')
    'What a file change would do. Past 64 KiB it is cut, and says so.'


class ErrorData(BaseModel):
    'What an error has under `data.subagent`.'
    kind: Fault = Field(alias='kind')
    result: RunResult | None = Field(alias='result', default=None)
    'The result, if a run has ended so.'


class EventParams(BaseModel):
    'The parameters of the notification `_subagent/event`.'
    session_id: str = Field(alias='sessionId')
    attempt: int | None = Field(alias='attempt', default=None)
    'Whose it is, from 1, if there are several attempts.'
    event: Event = Field(alias='event')


class MessageDeltaEvent(BaseModel):
    'A piece of a message, which may or may not become the answer.'
    type: Literal["message-delta"] = Field(alias='type')
    text: str = Field(alias='text')
    'The piece.'


class CommandStartedEvent(BaseModel):
    'A command began.'
    type: Literal["command-started"] = Field(alias='type')
    id: str = Field(alias='id')
    'Pairs it with its end.'
    command: str = Field(alias='command')
    'The command line.'


class CommandFinishedEvent(BaseModel):
    'A command ended.'
    type: Literal["command-finished"] = Field(alias='type')
    id: str = Field(alias='id')
    'Pairs it with its start.'
    status: Status = Field(alias='status')
    'How it ended.'
    exit_code: int | None = Field(alias='exitCode')
    'Its exit code, if the agent reported one.'
    output: str | None = Field(alias='output', default=None)
    'The last 4,096 bytes of its output, if it had any.'


class FileChangeEvent(BaseModel):
    'The agent changed files, or tried to.'
    type: Literal["file-change"] = Field(alias='type')
    paths: list[str] = Field(alias='paths')
    'The files.'
    status: Status = Field(alias='status')
    'How it ended.'


class ToolCallEvent(BaseModel):
    'A call of any other tool began or ended.'
    type: Literal["tool-call"] = Field(alias='type')
    id: str = Field(alias='id')
    'The same for all events of one call.'
    name: str = Field(alias='name')
    'The tool.'
    status: Status = Field(alias='status')
    'How far it is.'


class PlanEvent(BaseModel):
    "The agent's plan, whole."
    type: Literal["plan"] = Field(alias='type')
    steps: list[PlanStep] = Field(alias='steps')
    'Its steps, in order.'


class PermissionEvent(BaseModel):
    'A request for permission was decided.'
    type: Literal["permission"] = Field(alias='type')
    request: str = Field(alias='request')
    'What was asked for, such as `command execution`.'
    allowed: bool = Field(alias='allowed')
    'Whether it may go ahead.'
    subject: str | None = Field(alias='subject', default=None)
    'The command, the files or the call, if the agent named them.'


class RetryEvent(BaseModel):
    'The agent met an error and will try again. This does not count as progress.'
    type: Literal["retry"] = Field(alias='type')
    message: str = Field(alias='message')
    "The agent's words, with forwarded credentials masked."


class WarningEvent(BaseModel):
    'The agent warned of something. This does not count as progress.'
    type: Literal["warning"] = Field(alias='type')
    message: str = Field(alias='message')
    "The agent's words, with forwarded credentials masked."


class TurnEndedEvent(BaseModel):
    'A turn of a run [with follow-ups](crate::Request::with_follow_ups) has its result. The events of any other run just end.'
    type: Literal["turn-ended"] = Field(alias='type')
    stop_reason: StopReason = Field(alias='stopReason')
    'Why it ended.'


class MissedEvent(BaseModel):
    'The consumer fell behind, and events were dropped here.'
    type: Literal["missed"] = Field(alias='type')
    count: int = Field(alias='count')
    'How many.'


class CheckStartedEvent(BaseModel):
    "The host began to check the agent's edits."
    type: Literal["check-started"] = Field(alias='type')
    round: int = Field(alias='round')
    'Its number, from 1.'


class CheckFinishedEvent(BaseModel):
    'That check ended.'
    type: Literal["check-finished"] = Field(alias='type')
    round: int = Field(alias='round')
    'Its number.'
    passed: bool = Field(alias='passed')
    'Whether the edits passed.'
    exit_code: int | None = Field(alias='exitCode')
    'Its exit code, if it exited.'


class MessageEndedEvent(BaseModel):
    'A message is whole, so the next piece begins another. Not every agent says so.'
    type: Literal["message-ended"] = Field(alias='type')


class RunStartedEvent(BaseModel):
    'A host began a run. This is its first event.'
    type: Literal["run-started"] = Field(alias='type')
    run: int | None = Field(alias='run')
    'Its number, if it is recorded.'
    provider: str = Field(alias='provider')
    'The name of its provider.'


class ModelEvent(BaseModel):
    'The agent said which model it works with.'
    type: Literal["model"] = Field(alias='type')
    name: str = Field(alias='name')
    "The model's name."


class UsageEvent(BaseModel):
    'More tokens were counted.'
    type: Literal["usage"] = Field(alias='type')
    usage: Usage = Field(alias='usage')
    'All that this agent has used so far.'


class SteeredEvent(BaseModel):
    'The agent took a text into its running turn.'
    type: Literal["steered"] = Field(alias='type')
    text: str = Field(alias='text')
    'The text.'


class ApprovalWaitingEvent(BaseModel):
    'A request for permission waits for an answer from another process.'
    type: Literal["approval-waiting"] = Field(alias='type')
    number: int = Field(alias='number')
    'Its number within the run, from 1.'
    subject: str = Field(alias='subject')
    'The command, the files or the call.'


class CompactedEvent(BaseModel):
    "The model's context was full, so the agent replaced what came before with a summary."
    type: Literal["compacted"] = Field(alias='type')


class PlanStep(BaseModel):
    'One step of an [`Event::Plan`].'
    text: str = Field(alias='text')
    'What is to be done.'
    status: Status = Field(alias='status')
    'How far it is.'


class RunList(BaseModel):
    'RunList'
    runs: list[ListedRun] = Field(alias='runs')
    'Newest first.'


class ListedRun(BaseModel):
    'ListedRun'
    run: int = Field(alias='run')
    state: str = Field(alias='state')
    'One of running, queued and lost, or its stop reason.'
    title: str = Field(alias='title')
    label: str | None = Field(alias='label')
    workspace: str = Field(alias='workspace')
    provider: str = Field(alias='provider')
    model: str | None = Field(alias='model')
    session: str | None = Field(alias='session')
    'The id with which its session can be loaded.'
    started_at: int = Field(alias='startedAt')
    'In milliseconds since 1970.'
    usage: Usage | None = Field(alias='usage')


class Diff(BaseModel):
    'Diff'
    patch: str = Field(alias='patch')
    'The edits as a patch, which is empty if there are none. Of a live run, it has those so far.'


class Applied(BaseModel):
    'Applied'
    changes: Changes = Field(alias='changes')
    checked: bool | None = Field(alias='checked')
    "Whether the run's own check passed on exactly what the checkout has now. It is missing if the run had none."


class Verdict(BaseModel):
    'Verdict'
    passed: bool = Field(alias='passed')
    failure: Failure | None = Field(alias='failure')
    cause: str | None = Field(alias='cause')
    "Why it did not pass, with the end of the check's output."
    check: Check | None = Field(alias='check')
    put_back: list[str] = Field(alias='putBack')
    'The files in which the checkout has lost applied edits. The check has run with those put back.'
    notices: list[NoticeKind] = Field(alias='notices')
    'Why a pass may not hold.'


class Reviewed(BaseModel):
    'Reviewed'
    result: RunResult = Field(alias='result')
    passed: bool = Field(alias='passed')
    'Whether the whole change was judged, and has no finding that is too bad.'


Limit = str
OutputSchema = str | dict[str, Any]
ImageFile = str
Attachment = str | AttachmentForm
StopReason = Literal["completed"] | Literal["aborted"] | Literal["error"] | Literal["max-tokens"] | Literal["refusal"]
Block = TextBlock
ReviewVerdict = Literal["correct"] | Literal["incorrect"] | Literal["no-changes"] | Literal["not-reviewed"]
Location = Literal["unchecked"] | Literal["found"] | Literal["missing"] | Literal["outside"]
Omission = Literal["binary"] | Literal["lock-file"] | Literal["generated"] | Literal["too-large"] | Literal["other-repository"] | Literal["unmerged"] | Literal["unreadable"]
NoticeKind = Literal["sandbox-broken"] | Literal["agent-refused"] | Literal["mcp-server-not-ready"] | Literal["setting-overridden"] | Literal["variable-withheld"] | Literal["review-unreadable"] | Literal["fell-back"] | Literal["copy-incomplete"] | Literal["checked-apart"] | Literal["model-unknown"] | Literal["review-compacted"] | Literal["edits-left-behind"] | Literal["pass-in-doubt"] | Literal["value-masked"]
Sandbox = Literal["read-only"] | Literal["workspace-write"] | Literal["full-access"]
FailureClass = Literal["auth"] | Literal["limit"] | Literal["transient"] | Literal["config"] | Literal["task"] | Literal["unknown"]
ConversationId = str
ApprovalKind = Literal["command"] | Literal["file-change"] | Literal["tool"] | Literal["permissions"]
Fault = Literal["refused"] | Literal["failed"] | Literal["conflict"]
Event = MessageDeltaEvent | CommandStartedEvent | CommandFinishedEvent | FileChangeEvent | ToolCallEvent | PlanEvent | PermissionEvent | RetryEvent | WarningEvent | TurnEndedEvent | MissedEvent | CheckStartedEvent | CheckFinishedEvent | MessageEndedEvent | RunStartedEvent | ModelEvent | UsageEvent | SteeredEvent | ApprovalWaitingEvent | CompactedEvent
Status = Literal["pending"] | Literal["running"] | Literal["completed"] | Literal["failed"] | Literal["declined"]
