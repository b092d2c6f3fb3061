//! `subagent doctor`: everything that a run needs, checked without a model.

use std::fmt::Display;
use std::io::Write;

use subagent_codex::{Finding, Runtime};
use subagent_core::child::Containment;
use subagent_core::{CancellationToken, Provider, Request, Workspace, category};
use tokio::time::timeout;

use crate::args::DoctorArgs;
use crate::exit::Exit;
use crate::mcp;
use crate::profile::{Kind, Overrides, Profile, ProviderRow};
use crate::terminal::{next_step, plain};

const FIX_CONFIG: &str = "correct Codex's own config.toml, in CODEX_HOME or ~/.codex";
const FIX_SANDBOX: &str = "on Linux, Codex's sandbox needs unprivileged user namespaces; allow \
                           them in the kernel, AppArmor or container settings";

pub(crate) async fn doctor(args: DoctorArgs) -> anyhow::Result<Exit> {
    let workspace = args.place.workspace()?;
    let overrides = args.agent.overrides()?;
    let mut report = Report(Exit::Completed);
    let profile = match Profile::load(args.place.config.as_deref()) {
        Ok(profile) => profile,
        Err(error) => {
            report.fail("profile", format_args!("{error:#}"), "correct it; see `subagent schema`");
            return Ok(report.0);
        }
    };
    match &profile.path {
        Some(path) => report.ok("profile", path.display()),
        None => report.ok("profile", "none, so the defaults apply"),
    }
    if let Err(error) = mcp::server(&profile, workspace.clone(), &overrides) {
        report.warn("MCP tools", error, "this matters only to `subagent mcp`");
    }
    let rows = match args.agent.provider.as_deref() {
        None => profile.providers().collect(),
        name => vec![profile.provider(name)?],
    };
    let rows = rows.into_iter().map(|row| args.agent.applied_to(row));
    for row in rows.collect::<Result<Vec<_>, _>>()? {
        print(format_args!("\nprovider {}", row.name()));
        for name in row.unset_variables() {
            report.warn("passEnv", format_args!("{name} is not set"), "set it where subagent runs");
        }
        match row.kind {
            Kind::Codex => report.codex(&row, &overrides, &workspace).await?,
            Kind::Acp => report.acp(&row, &overrides, &workspace).await?,
        }
    }
    Ok(report.0)
}

struct Report(Exit);

impl Report {
    async fn codex(
        &mut self,
        row: &ProviderRow,
        overrides: &Overrides,
        workspace: &Workspace,
    ) -> anyhow::Result<()> {
        let checkup = match row.codex(overrides)?.checkup(workspace).await {
            Ok(checkup) => checkup,
            Err(failure) => {
                self.finding("runtime", Err(failure), "check codexPath and CODEX_HOME");
                return Ok(());
            }
        };
        let (found, pinned) = (checkup.version, Runtime::VERSION);
        if found == pinned {
            self.ok("runtime", format_args!("Codex {found}"));
        } else {
            let what = format_args!("Codex {found}, where {pinned} is pinned");
            self.warn("runtime", what, "if runs fail, leave codexPath out");
        }
        self.containment(checkup.containment);
        self.finding("Codex config", checkup.config, FIX_CONFIG);
        self.finding("account", checkup.account, FIX_CONFIG);
        self.finding("key", checkup.key, FIX_CONFIG);
        self.finding("sandbox", checkup.sandbox, FIX_SANDBOX);
        Ok(())
    }

    async fn acp(
        &mut self,
        row: &ProviderRow,
        overrides: &Overrides,
        workspace: &Workspace,
    ) -> anyhow::Result<()> {
        // A session that is opened and closed without a turn never reaches a model.
        let request = row.limit(Request::new("Unsent.", workspace.clone()));
        let mut session = row.acp(overrides)?.session(&request)?;
        let ready = timeout(request.startup_timeout(), session.open()).await;
        let ready = ready.unwrap_or_else(|_| Err(session.diagnostic(category::TIMEOUT)));
        let ready = session.close(&CancellationToken::new()).await.and(ready);
        ready.iter().for_each(|ready| self.containment(ready.containment));
        let fix = "check command and args, and log in with the agent's own command";
        self.finding("agent", ready.map(|_| "opens a session".to_owned()), fix);
        Ok(())
    }

    fn containment(&mut self, containment: Option<Containment>) {
        match containment {
            Some(Containment::ProcessGroup) | None => self.warn(
                "containment",
                "a process group, which a command can leave",
                "guardians need Linux 5.9 or later, its own /proc, and executable memfds",
            ),
            Some(containment) => self.ok("containment", containment),
        }
    }

    fn finding(&mut self, check: &str, finding: Finding, usual_fix: &str) {
        match finding {
            Ok(what) => self.ok(check, what),
            Err(failure) => {
                let fix = failure.remedy().and_then(next_step);
                let what = failure.operator_cause().unwrap_or(failure.category());
                self.fail(check, what, fix.as_deref().unwrap_or(usual_fix));
            }
        }
    }

    fn ok(&self, check: &str, what: impl Display) {
        print(format_args!("ok    {check:<13} {what}"));
    }

    fn warn(&self, check: &str, what: impl Display, fix: &str) {
        print(format_args!("warn  {check:<13} {what}\n{:19} {fix}", ""));
    }

    fn fail(&mut self, check: &str, what: impl Display, fix: &str) {
        print(format_args!("FAIL  {check:<13} {what}\n{:19} fix: {fix}", ""));
        self.0.spoil();
    }
}

/// A reader that left early, like `head`, is no reason to stop.
fn print(line: impl Display) {
    _ = writeln!(std::io::stdout(), "{}", plain(&line.to_string()));
}
