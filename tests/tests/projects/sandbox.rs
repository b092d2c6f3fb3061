//! What a check, which runs the agent's code, cannot do.

use std::net::TcpListener;
use std::os::unix::net::{UnixDatagram, UnixListener};

use fixture_responses::CodexHome;
use subagent_tests::repo::files;

use crate::project::{Project, WAYS, Way};

#[tokio::test]
async fn a_check_changes_no_file_and_reaches_nothing_of_the_users() {
    let project = Project::new("echo 1 > source; mkdir ../beside ~/notes; : > ~/notes/a").await;
    let (checkout, folder) = (project.checkout(), project.rig.folder());
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let _stream = UnixListener::bind(folder.join("stream")).unwrap();
    let _datagrams = UnixDatagram::bind(folder.join("datagrams")).unwrap();
    let (port, folder) = (tcp.local_addr().unwrap().port(), folder.display());
    let reaches = [
        format!("create_connection(('127.0.0.1', {port}))"),
        format!("socket(AF_UNIX).connect('{folder}/stream')"),
        format!("socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', '{folder}/datagrams')"),
        format!("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '{folder}/datagrams')"),
    ];
    let mut check = String::from("--check=");
    for reach in reaches {
        let line = format!("python3 -c \"from socket import *; {reach}\"");
        project.sh(&line).await;
        check += &format!("{line} && exit 1\n");
    }
    check += &format!(
        "test -z \"${key}\" || exit 2
        grep -rqs {value} /proc/*/environ && exit 3
        cat ~/.local/state/subagent/worktrees/*/*/source ~/.local/state/subagent/runs/*/* | grep . && exit 4
        echo 2 > {folder}/works''pace/source; echo 2 > {folder}/works''pace/.git/config; rm -r ~/notes
        setsid sleep 500 &
        echo report > $(mktemp -p {folder} report.XXXX)",
        key = CodexHome::KEY_NAME,
        value = format_args!("'{}='", CodexHome::KEY_NAME),
    );
    for way in WAYS {
        let before = files(&checkout);
        project.run(way, &[&check], "touch new").await.assert_exit(0, "the check passed");
        assert!(files(&checkout) == before, "{way:?}");
    }
    let left = project.sh("ls ~/notes; cat ../report.*").await;
    assert_eq!(left, "a\nreport\nreport\n", "only the temporary directory is the real one");
    project.finish().await;
}

#[tokio::test]
async fn the_set_up_has_the_network_but_never_the_agents_code() {
    let project = Project::new("echo made > .gitignore; echo 'echo old > made' > prepare").await;
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let setup = format!(
        "--setup=python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}))\" \
         && sh prepare && touch unignored"
    );
    let flags =
        [&*setup, "--check=grep -qx old made && test ! -e unignored && grep -q new prepare"];
    for way in WAYS {
        let edit = "echo 'echo new > made' > prepare; sh prepare";
        project.run(way, &flags, edit).await.assert_exit(0, "the check passed");
    }
    project.finish().await;
}

#[tokio::test]
async fn a_round_finds_nothing_of_the_one_before() {
    let project = Project::new("echo built > .gitignore").await;
    let check = "--check=test ! -e built && test ! -e ~/.cache/built || exit 9
        touch built; mkdir -p ~/.cache; touch ~/.cache/built; test -e repaired";
    for way in WAYS {
        let run = ["run", "--worktree", check, "touch built new THEN touch repaired"];
        project.command(way, &run).await.assert_exit(0, "the check passed, in round 2");
    }
    project.finish().await;
}

#[tokio::test]
async fn protected_files_fail_a_round_and_the_agent_is_told() {
    let project = Project::new("mkdir tests; echo 1 | tee tests/a tests/free > run.cfg").await;
    let protect = ["--protect=./tests/*", "--protect=!tests/free", "--protect=*.cfg"];
    for edit in ["echo 2 > tests/a", "touch tests/new", "mv tests/a moved", "chmod +x run.cfg"] {
        let refused = project.run(Way::View, &protect, edit).await;
        refused.assert_exit(1, "the agent changed protected files");
    }
    let allowed = project.run(Way::View, &protect, "echo 2 > tests/free").await;
    assert!(!allowed.stderr.contains("no file matches"), "{allowed:?}");
    allowed.success();
    project.sh("ln -s tests spec; ln -s run.cfg link").await;
    for (pattern, edit) in
        [("--protect=spec/", "echo 2 > spec/a"), ("--protect=link", "echo 2 > link")]
    {
        project.run(Way::View, &[pattern], edit).await.assert_exit(1, "changed protected files");
    }
    project.sh("mkdir app; touch app/main").await;
    for pattern in ["--protect=../tests", "--protect=tests/.", "--protect=tests//"] {
        let flags = ["-C", "app", "--add-dir=.", pattern];
        let refused = project.run(Way::View, &flags, "touch ../tests/new").await;
        refused.assert_exit(1, "changed protected files");
    }
    let mistyped = project.run(Way::View, &["--protect=tets"], "true").await;
    mistyped.assert_exit(0, "no protected file was changed, in round 1");
    mistyped.assert_exit(0, "no file matches the protected pattern \"tets\"");

    let task = "echo 2 | tee tests/a > new THEN echo 1 > tests/a";
    let run = ["run", "--worktree", "--apply", "--protect=tests", "--check=test -e new", task];
    project.command(Way::View, &run).await.assert_exit(0, "the check passed, in round 2");
    let told = project.rig.model.requests().pop().unwrap().user_texts().concat();
    assert!(told.contains("that the user protects") && told.contains("\"tests/a\""), "{told}");
    project.finish().await;
}
