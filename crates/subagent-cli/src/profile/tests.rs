use super::*;

const CODEX: &str = "[[provider]]\nkind = 'codex'\n";

fn parse(text: &str) -> anyhow::Result<Profile> {
    Profile::parse(Some("p.toml".into()), text)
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
        ("permission = 'maybe'", 3, "`reject` or `allow`"),
        ("[[tools]]", 3, "`tool`"),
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
fn a_provider_is_picked_by_name_or_for_being_the_only_one() {
    assert_eq!(parse("").unwrap().provider(None).unwrap().name(), "codex");
    let two = parse(&format!("{CODEX}{CODEX}providerName = 'second'")).unwrap();
    assert_eq!(two.provider(Some("second")).unwrap().name(), "second");
    assert!(two.provider(None).err().unwrap().to_string().ends_with("--provider: codex, second"));
}
