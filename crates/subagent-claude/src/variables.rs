//! Claude Code's own variables that have the names of credentials, and that the scrub therefore removes.

use subagent_core::child::Settings;
use subagent_core::{Notice, NoticeKind, Remedy};

/// Those that it takes a credential for Anthropic's API from.
pub(crate) const KEYS: [&str; 3] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
const OTHER_CREDENTIALS: [&str; 5] = [
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
    "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
];
/// Those that it reads only on a cloud, after its name for that cloud.
const CLOUDS: [(&str, &[&str]); 4] = [
    ("anthropicAws", &["ANTHROPIC_AWS_API_KEY"]),
    (
        "bedrock",
        &[
            "AWS_ACCESS_KEY_ID",
            "AWS_BEARER_TOKEN_BEDROCK",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN",
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN",
            "AWS_SHARED_CREDENTIALS_FILE",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
        ],
    ),
    (
        "foundry",
        &["ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "AZURE_CLIENT_SECRET"],
    ),
    ("vertex", &["GOOGLE_APPLICATION_CREDENTIALS"]),
];
/// Those that only look like credentials.
const LIMITS: [&str; 6] = [
    "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
    "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS",
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
    "MAX_MCP_OUTPUT_TOKENS",
    "MAX_THINKING_TOKENS",
];

/// Its own credentials, which no sandboxed command may read. A cloud's general ones may have been
/// passed for the task, and count only if Claude Code is on that `cloud`.
pub(crate) fn credentials(cloud: Option<&str>) -> impl Iterator<Item = &'static str> {
    let of_clouds = CLOUDS.iter().flat_map(move |&(owner, names)| {
        let is_its_own = |name: &str| name.starts_with("ANTHROPIC_") || name.ends_with("_BEDROCK");
        names.iter().copied().filter(move |name| Some(owner) == cloud || is_its_own(name))
    });
    KEYS.into_iter().chain(OTHER_CREDENTIALS).chain(of_clouds)
}

/// The cloud that its variables choose, if any.
pub(crate) fn cloud(settings: &Settings) -> Option<&'static str> {
    let is_chosen = |cloud: &&str| {
        let switch = settings.var(format!("CLAUDE_CODE_USE_{}", cloud.to_uppercase()));
        switch.is_some_and(|value| !value.is_empty() && value != "0")
    };
    CLOUDS.iter().map(|(cloud, _)| *cloud).find(is_chosen)
}

/// A notice for each variable that it would use on `cloud`, and does not get.
pub(crate) fn withheld(settings: &Settings, cloud: Option<&str>) -> Vec<Notice> {
    let mut used: Vec<_> = LIMITS.into_iter().chain(OTHER_CREDENTIALS).collect();
    match CLOUDS.iter().find(|(name, _)| Some(*name) == cloud) {
        Some((_, names)) => used.extend(*names),
        // Whoever passes one credential has chosen among them.
        None if KEYS.iter().any(|name| settings.var(name).is_some()) => {}
        None => used.extend(KEYS),
    }
    let notice = |name: &str| {
        let detail = format!("Claude Code would use {name}, which does not reach it");
        Notice::new(NoticeKind::VariableWithheld, detail)
            .with_remedy(Remedy::PassEnv(name.to_owned()))
    };
    used.into_iter().filter(|name| settings.withholds(name)).map(notice).collect()
}
