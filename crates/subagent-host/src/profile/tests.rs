use super::*;

const CODEX: &str = "[[provider]]\nkind = 'codex'\n";

fn parse(text: &str) -> Result<Profile, ProfileError> {
    Profile::parse(text, Some("p.toml".as_ref()))
}

#[test]
fn a_mistake_is_named_with_its_line_and_the_accepted_spellings() {
    let tool = "[[tool]]\nprovider = 'codex'\ntoolName = 't'\n";
    for (rest, line, words) in [
        ("permission_mode = 'never'", 3, "`permissionMode`"),
        ("permissionMode = 'yolo'", 3, "never, approve-for-me"),
        ("\n\ndisposeGraceMs = 0", 5, "from 1 to 2147483647"),
        ("timeout = 'soon'", 3, "like 90s"),
        ("timeout = 60", 3, "like \"60s\""),
        ("[tool]", 3, "like [[provider]]"),
        ("codexPath = 'codex'", 3, "must be absolute"),
        ("providerName = ''", 1, "must not be empty"),
        ("passEnv = ['KEY=hunter2']", 1, "names alone"),
        ("env = { KEY = hunter2 }", 3, "quoted"),
        ("env = 'KEY=hunter2'", 3, "expected a map"),
        ("[[provider]]\nkind = 'other'", 4, "`codex`"),
        ("[[provider]]", 3, "missing field `kind`"),
        (CODEX, 3, "already a provider named \"codex\""),
        ("[[tool]]\nprovider = 'x'\ntoolName = 't'", 4, "expected one of: codex"),
        (&tool.repeat(2), 8, "already a tool"),
        ("command = 'x'", 1, "kind acp, not codex"),
        ("[[provider]]\nkind = 'acp'", 3, "missing field `command`"),
        ("[[provider]]\nkind = 'acp'\ncommand = './x'", 3, "absolute path"),
        ("permission = 'maybe'", 3, "`reject`, `allow`, `ask`"),
        ("fallback = 'codex'", 3, "in a circle"),
        ("fallback = 'third'", 3, "unknown provider \"third\""),
        ("[[tools]]", 3, "`tool`"),
        ("model = ''", 1, "model must not be empty"),
        ("tokenBudget = 0", 3, "nonzero"),
        ("outputSchema = 'missing.json'", 3, "cannot read missing.json"),
        ("outputSchema = { type = 'wrong' }", 3, "cannot be used"),
        (&format!("{tool}noShell = true"), 6, "`shell`"),
        ("[[provider]]\nkind = 'acp'\ncommand = 'x'\npersona = 'p'", 3, "persona"),
    ] {
        for ending in ["\n", "\r\n"] {
            let text = format!("{CODEX}{rest}").replace('\n', ending);
            let error = parse(&text).err().unwrap().to_string();
            assert!(error.starts_with(&format!("p.toml:{line}: ")), "{error}");
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }
}

#[test]
fn a_provider_is_picked_by_name_by_default_or_for_being_the_only_one() {
    assert_eq!(parse("").unwrap().agent(None).unwrap().name(), "codex");
    let rows = format!("{CODEX}{CODEX}providerName = 'second'");
    let two = parse(&rows).unwrap();
    assert_eq!(two.agent(Some("second")).unwrap().name(), "second");
    let error = two.agent(None).unwrap_err();
    assert_eq!(error.kind(), ProfileErrorKind::NoDefaultProvider);
    assert!(error.to_string().ends_with(": codex, second"));

    let two = parse(&format!("defaultProvider = 'second'\n{rows}")).unwrap();
    assert_eq!(two.agent(None).unwrap().name(), "second");
    assert_eq!(two.agent(Some("codex")).unwrap().name(), "codex");
    let error = parse(&format!("\ndefaultProvider = 'third'\n{rows}")).unwrap_err();
    assert_eq!((error.kind(), error.line()), (ProfileErrorKind::UnknownProvider, Some(2)));
}

#[test]
fn a_tools_options_beat_its_providers_and_a_schema_is_found_beside_the_profile() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.json"), "\u{feff}{\"type\": \"object\"}\r\n").unwrap();
    let text = format!(
        "{CODEX}model = 'big'\neffort = 'low'\nshell = false\nwebSearch = false\n\
         [[tool]]\nprovider = 'codex'\ntoolName = 't'\nmodel = 'small'\nshell = true\n\
         tokenBudget = 9\noutputSchema = 's.json'"
    );
    let profile = Profile::parse(&text, Some(&folder.path().join("p.toml"))).unwrap();
    let workspace = subagent_core::Workspace::open(folder.path()).unwrap();
    let request = profile.tools().unwrap()[0].setup.options.request("task", workspace);
    assert_eq!((request.model(), request.effort()), (Some("small"), Some("low")));
    assert_eq!(request.disabled_tools(), [subagent_core::ToolKind::WebSearch]);
    assert_eq!(request.token_budget(), Some(9));
    assert_eq!(request.output_schema().unwrap()["type"], "object");
}

#[test]
fn debug_shows_no_value_of_a_variable() {
    let profile = parse(&format!("{CODEX}env = {{ KEY = 'hunter2' }}")).unwrap();
    assert!(!format!("{profile:?}").contains("hunter2"));
}
