//! The MCP servers of a spare, watched from outside: Codex does not say when one has died.

use std::fs;

/// The processes that a Codex talks to through their standard input. Only Linux shows them.
///
/// They are known by id, not counted, because Codex also has short-lived children, such as git and
/// a shell, and one of those would make up for a dead server.
#[derive(Default)]
pub(super) struct Servers(Vec<u32>);

impl Servers {
    pub(super) fn of(codex: u32) -> Self {
        let input = |pid: u32| fs::read_link(format!("/proc/{pid}/fd/0")).ok();
        let inherited = input(codex);
        let has_own_pipe = |child: &u32| {
            input(*child)
                .filter(|input| Some(input) != inherited.as_ref())
                .is_some_and(|input| input.to_string_lossy().starts_with("pipe:"))
        };
        Self(children(codex).into_iter().filter(has_own_pipe).collect())
    }

    pub(super) fn are_alive(&self) -> bool {
        // One that has exited has no program any more, also before it is reaped.
        self.0.iter().all(|server| fs::read_link(format!("/proc/{server}/exe")).is_ok())
    }
}

fn children(parent: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: Vec<String> = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn another_child_does_not_make_up_for_a_dead_server() {
        // The server ends at the first line of input, and the other child at the second. The server
        // reads it by name, since a redirection would replace the pipe that it is known by.
        let script = "exec 3<&0
            yes | { echo server; head -n 1 /dev/fd/3 >/dev/null; }
            sh -c 'echo other; read line'; :";
        let mut parent = Command::new("sh")
            .args(["-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = parent.stdin.take().unwrap();
        let mut started = BufReader::new(parent.stdout.take().unwrap()).lines();

        assert_eq!(started.next().unwrap().unwrap(), "server");
        let servers = Servers::of(parent.id());
        assert_eq!(servers.0.len(), 1);
        assert!(servers.are_alive());

        writeln!(input).unwrap();
        assert_eq!(started.next().unwrap().unwrap(), "other");
        assert_eq!(children(parent.id()).len(), 1);
        assert!(!servers.are_alive());
        assert!(Servers::of(parent.id()).0.is_empty(), "the other child is no server");

        drop(input);
        parent.wait().unwrap();
    }
}
