//! The methods `_subagent/…`, which act on recorded runs. The doc comments go into the schema.

use std::io::Read;
use std::path::{Path, PathBuf};

use agent_client_protocol::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use subagent_core::{Notice, NoticeKind, StoredFailure, Usage};
use subagent_host::{ChangesReport, CheckRound, EditsReport, Gate, Job, Limit, Options, Report};
use subagent_worktree::{Changes, Standing, Target};

use crate::errors::{self, failed, of_host, refused};
use crate::options::{RunOptions, Written};
use crate::server::Agent;
use crate::session::workspace;

/// The most bytes of a patch in a reply.
const MAX_PATCH_BYTES: u64 = 8 << 20;
const DEFAULT_LIMIT: usize = 50;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListParams {
    /// The workspace whose runs are meant. The default is all of them.
    cwd: Option<PathBuf>,
    /// The most runs. The default is 50.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct RunList {
    /// Newest first.
    runs: Vec<ListedRun>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ListedRun {
    run: u64,
    /// One of running, queued and lost, or its stop reason.
    state: String,
    title: String,
    label: Option<String>,
    workspace: String,
    provider: String,
    model: Option<String>,
    /// The id with which its session can be loaded.
    session: Option<String>,
    /// In milliseconds since 1970.
    started_at: u64,
    usage: Option<Usage>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunParams {
    run: u64,
    /// Where the caller works. If it is given, a run of another checkout is refused.
    cwd: Option<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Diff {
    /// The edits as a patch, which is empty if there are none. Of a live run, it has those so far.
    patch: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CheckParams {
    run: u64,
    /// Where the caller works. If it is given, a run of another checkout is refused.
    cwd: Option<PathBuf>,
    /// A command in place of the run's own.
    check: Option<String>,
    check_timeout: Option<Limit>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Verdict {
    passed: bool,
    failure: Option<StoredFailure>,
    /// Why it did not pass, with the end of the check's output.
    cause: Option<String>,
    check: Option<CheckRound>,
    /// The files in which the checkout has lost applied edits. The check has run with those put back.
    put_back: Vec<String>,
    /// Why a pass may not hold.
    notices: Vec<NoticeKind>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Applied {
    changes: ChangesReport,
    /// Whether the run's own check passed on exactly what the checkout has now. It is missing if the run had none.
    checked: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ReviewParams {
    cwd: PathBuf,
    /// What to pay attention to.
    focus: Option<String>,
    /// Review what has changed since HEAD parted from this, in place of the uncommitted changes.
    base: Option<String>,
    /// Review this commit.
    commit: Option<String>,
    /// Review only what is staged.
    #[serde(default)]
    staged: bool,
    /// Review only these files and folders.
    #[serde(default)]
    paths: Vec<PathBuf>,
    /// The priority, from 0 to 3, from which a finding keeps the change from passing. The default is 3.
    fail_on: Option<u8>,
    #[serde(default)]
    #[schemars(with = "Option<RunOptions>")]
    options: Value,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Reviewed {
    result: Report,
    /// Whether the whole change was judged, and has no finding that is too bad.
    passed: bool,
}

impl Agent {
    fn job(&self, run: u64, cwd: Option<PathBuf>) -> Result<Job, Error> {
        let job = self.server.host.job(run).map_err(of_host)?;
        if !self.may_reach(&job) {
            return Err(refused("that run is not of this server's tool"));
        }
        if let Some(cwd) = cwd {
            let (here, own) = (workspace(&cwd)?, &job.summary().workspace);
            if here.checkout() != workspace(Path::new(own))?.checkout() {
                return Err(refused(format_args!("that run is of another checkout, {own}")));
            }
        }
        Ok(job)
    }

    /// With a tool, only its own runs: applying or undoing others would be a right that it lacks.
    fn may_reach(&self, job: &Job) -> bool {
        let session = job.summary().session.as_deref().unwrap_or_default();
        self.server.tool.is_none() || session.starts_with(&self.session_prefix())
    }

    pub(crate) fn list(&self, ListParams { cwd, limit }: ListParams) -> Result<RunList, Error> {
        let workspace = cwd.as_deref().map(workspace).transpose()?;
        let jobs = self.server.host.list(workspace.as_ref()).flatten();
        let jobs = jobs.filter(|job| self.may_reach(job));
        Ok(RunList {
            runs: jobs.take(limit.unwrap_or(DEFAULT_LIMIT)).map(|job| listed(&job)).collect(),
        })
    }

    pub(crate) async fn diff(&self, RunParams { run, cwd }: RunParams) -> Result<Diff, Error> {
        let job = self.job(run, cwd)?;
        match job.preview().await.map_err(of_host)? {
            Some(preview) => patch_of(Some(preview.changes())),
            None => patch_of(job.edits().await.map_err(of_host)?.as_ref()),
        }
    }

    pub(crate) async fn check(
        &self,
        CheckParams { run, cwd, check, check_timeout }: CheckParams,
    ) -> Result<Verdict, Error> {
        if check.is_some() && self.server.tool.is_some() {
            return Err(refused("this server runs only the check of its tool"));
        }
        let mut options = Options::default();
        options.check = check;
        options.check_timeout = check_timeout;
        let recheck = self
            .server
            .host
            .check(&self.job(run, cwd)?, options, &self.gone)
            .await
            .map_err(of_host)?;
        let failure = recheck.verdict.err();
        Ok(Verdict {
            passed: failure.is_none(),
            cause: failure.as_ref().and_then(|why| why.operator_cause()).map(str::to_owned),
            failure: failure.as_ref().map(StoredFailure::from),
            check: recheck.round,
            put_back: recheck.put_back.iter().map(|it| it.to_string_lossy().into()).collect(),
            notices: recheck.notices.iter().map(Notice::kind).collect(),
        })
    }

    pub(crate) async fn apply(&self, RunParams { run, cwd }: RunParams) -> Result<Applied, Error> {
        let job = self.job(run, cwd)?;
        let standing = job.standing().await.map_err(of_host)?;
        if self.server.tool.is_some() {
            let needs_check = job.setup().map_err(of_host)?.options.has_a_check();
            if !job.ending().await.map_err(of_host)?.is_fit_to_accept(standing, needs_check) {
                return Err(refused(
                    "this server applies only a run that completed and passed any check",
                ));
            }
        }
        let standing = job.apply().await.map_err(of_host)?;
        let checked = (standing != Standing::Unchecked).then_some(standing == Standing::Passed);
        Ok(Applied { changes: changes_of(&job).await?, checked })
    }

    pub(crate) async fn undo(
        &self,
        RunParams { run, cwd }: RunParams,
    ) -> Result<ChangesReport, Error> {
        let job = self.job(run, cwd)?;
        job.record().await.map_err(of_host)?;
        job.undo().await.map_err(of_host)?;
        changes_of(&job).await
    }

    pub(crate) async fn review(&self, params: ReviewParams) -> Result<Reviewed, Error> {
        let ReviewParams { cwd, focus, base, commit, staged, paths, fail_on, options } = params;
        let options = self.with_defaults(Written::new(options)?);
        if fail_on > Some(3) || options.read()?.detach {
            return Err(refused(
                "a review takes a failOn from 0 to 3, and cannot be detached here",
            ));
        }
        let mut order = self.order(&workspace(&cwd)?, &options, false)?;
        order.session = self.server.tool.is_some().then(|| self.session_prefix());
        order.task = focus.unwrap_or_default();
        order.review_paths = paths;
        order.review = Some(match (base, commit, staged) {
            (None, None, false) => Target::Uncommitted,
            (Some(base), None, false) => Target::Base(base),
            (None, Some(commit), false) => Target::Commit(commit),
            (None, None, true) => Target::Staged,
            _ => return Err(refused("give only one of base, commit and staged")),
        });
        let job = self.server.host.start(order).await.map_err(of_host)?;
        let ending = job.ending().await.map_err(of_host)?;
        if let Some(error) = errors::of_ending(&ending) {
            return Err(error);
        }
        let passed = Gate::of(&ending.result, fail_on.unwrap_or(3)) == Gate::Passed;
        Ok(Reviewed { result: Report::new(&ending), passed })
    }
}

fn listed(job: &Job) -> ListedRun {
    let summary = job.summary_now();
    ListedRun {
        run: summary.run,
        state: job.state().to_string(),
        title: summary.title,
        label: summary.label,
        workspace: summary.workspace,
        provider: summary.provider,
        model: summary.model,
        session: summary.session,
        started_at: summary.started_at,
        usage: summary.usage,
    }
}

fn patch_of(changes: Option<&Changes>) -> Result<Diff, Error> {
    let mut bytes = Vec::new();
    if let Some(path) = changes.and_then(Changes::own_patch) {
        let file = std::fs::File::open(path).map_err(failed)?;
        file.take(MAX_PATCH_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
    }
    if bytes.len() as u64 > MAX_PATCH_BYTES {
        return Err(refused("the patch is larger than 8 MiB; `subagent diff` prints it"));
    }
    let patch = String::from_utf8(bytes)
        .map_err(|_| refused("the patch is not UTF-8; `subagent diff` prints it"))?;
    Ok(Diff { patch })
}

async fn changes_of(job: &Job) -> Result<ChangesReport, Error> {
    let changes =
        job.edits().await.map_err(of_host)?.ok_or_else(|| refused("that run has no edits"))?;
    Ok(EditsReport::from(&changes).changes)
}
