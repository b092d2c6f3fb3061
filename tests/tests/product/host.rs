//! The host layer: options from a profile, the rule for applying edits, and logging in.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use fixture_responses::Reply;
use subagent_core::session::{Ending, Ready, Session, Turn, async_trait};
use subagent_core::{
    CancellationToken, Capabilities, Diagnostic, Provider, Request, RequestError, Workspace,
};
use subagent_host::{Delegation, Fate, Hold, Isolation, Profile};
use subagent_tests::real::{Outcome, Rig, answer};
use subagent_tests::repo::sh;
use subagent_worktree::Store;

#[tokio::test]
async fn an_embedder_goes_from_a_profile_to_a_result() {
    let rig = Rig::start([Reply::answer("Done.")]).await;
    let quoted = |text: &str| toml::Value::from(text);
    let mut text = format!(
        "[[provider]]\nkind = 'codex'\nmodel = 'chosen'\ncodexPath = {}\n",
        quoted(rig.codex.native().to_str().unwrap())
    );
    for (name, value) in rig.env() {
        text += &format!("env.{name} = {}\n", quoted(value.to_str().unwrap()));
    }

    let profile = Profile::parse(&text, None).unwrap();
    let agent = profile.agent(None).unwrap();
    let request = agent.options().request("Go.", Workspace::open(rig.workspace()).unwrap());
    let outcome = Delegation::new(agent.provider().unwrap(), request).run().await.unwrap();
    assert_eq!((answer(&outcome.result), outcome.teardown), ("Done.".to_owned(), Ok(())));
    assert_eq!(rig.finish().await[0].model(), "chosen");
}

#[tokio::test]
async fn login_is_the_providers_own_or_is_refused() {
    let rig = Rig::start([]).await;
    let (own, cache) = (rig.folder().join("own-codex"), rig.folder().join("cache"));
    fs::write(&own, "#!/bin/sh\necho \"own $* $WHO\"\n").unwrap();
    fs::set_permissions(&own, fs::Permissions::from_mode(0o755)).unwrap();
    rig.save_profile(format!(
        "[[provider]]\nkind = 'codex'\ncodexPath = {own:?}\nenv.WHO = 'me'\n\
         [[provider]]\nkind = 'acp'\ncommand = 'unused'\n"
    ));
    let login = async |provider| {
        let mut command = rig.subagent();
        command.env("SUBAGENT_CACHE_DIR", &cache).args(["login", "--provider", provider, "status"]);
        Outcome::of(&mut command).await
    };
    assert_eq!(login("codex").await.success(), "own login status me\n");
    login("acp").await.assert_exit(2, "use that agent's own command");
    assert!(!cache.exists(), "the pinned Codex was fetched");
    rig.finish().await;
}

/// Writes a file and completes, and then cannot be stopped.
#[derive(Debug, Default)]
struct Unstoppable(PathBuf);

impl Provider for Unstoppable {
    fn name(&self) -> &str {
        "unstoppable"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        Ok(Box::new(Self(request.workspace().path().to_owned())))
    }
}

#[async_trait]
impl Session for Unstoppable {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        Ok(Ready::default())
    }

    async fn turn(&mut self, turn: Turn) -> Ending {
        fs::write(self.0.join("new"), "half").unwrap();
        turn.reporter.answer("Done.".to_owned());
        Ending::Completed
    }

    async fn close(&mut self, _: &CancellationToken) -> Result<(), Diagnostic> {
        Err(self.diagnostic("unknown"))
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        Diagnostic::new("Unstoppable", "teardown", category)
    }
}

#[tokio::test]
async fn edits_are_kept_and_not_applied_if_the_agent_may_still_be_writing() {
    let rig = Rig::start([]).await;
    sh(&rig.workspace(), "git init -q");
    let mut isolation = Isolation::new(Store::at(rig.folder().join("store")).unwrap());
    isolation.apply = true;
    let delegation = Delegation::new(Arc::new(Unstoppable::default()), rig.request("Go."));
    let outcome = delegation.in_copy(isolation).run().await.unwrap();

    assert!(outcome.result.is_completed() && outcome.teardown.is_err());
    let edits = outcome.edits.unwrap().unwrap();
    assert!(matches!(edits.fate, Fate::Held(Hold::AgentNotGone)), "{edits:?}");
    assert!(edits.changes.patch().unwrap().exists() && !rig.workspace().join("new").exists());
    rig.finish().await;
}
