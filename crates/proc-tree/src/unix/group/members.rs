//! Deciding which rows of the process table are a tree's.

use std::collections::HashSet;

use rustix::process::Pid;

use super::table::{Identity, Process};

/// What the latest look at the table found of one tree.
#[derive(Debug, Default)]
pub(super) struct Members {
    /// The live processes, each after its parent.
    pub(super) live: Vec<Identity>,
    /// The process groups that members have made. One that a member has only joined may be the host's.
    groups: HashSet<Pid>,
}

impl Members {
    /// Finds the members in `table`: those known already, the `marked`, the groups that members
    /// have made, and the children of all these. `held_group` is a group known to be the tree's.
    pub(super) fn update(
        &mut self,
        table: &[Process],
        marked: &[Identity],
        held_group: Option<Pid>,
    ) {
        let known: HashSet<_> = self.live.iter().chain(marked).collect();
        let (mut found, mut others): (Vec<&Process>, Vec<_>) =
            table.iter().partition(|process| known.contains(&process.identity));
        // A group's id cannot be reused while a process is in it. Without one, it is forgotten.
        self.groups.retain(|&group| found.iter().any(|member| member.group == Some(group)));
        self.groups.extend(held_group);

        let mut pids = HashSet::new();
        loop {
            pids.extend(found.iter().map(|member| member.identity.pid));
            let before = found.len();
            found.extend(others.extract_if(.., |process| {
                let is_own_group = |group| pids.contains(&group) || self.groups.contains(&group);
                process.parent.is_some_and(|parent| pids.contains(&parent))
                    || process.group.is_some_and(is_own_group)
            }));
            if found.len() == before {
                break;
            }
        }
        let groups = found.iter().filter_map(|member| member.group);
        self.groups.extend(groups.filter(|group| pids.contains(group)));
        found.retain(|member| !member.is_zombie);
        self.live = parents_first(found);
    }
}

fn parents_first(mut rest: Vec<&Process>) -> Vec<Identity> {
    let mut ordered = Vec::new();
    loop {
        let waiting: HashSet<_> = rest.iter().map(|process| process.identity.pid).collect();
        let tops = rest.extract_if(.., |process| {
            process.parent.is_none_or(|parent| !waiting.contains(&parent))
        });
        ordered.extend(tops.map(|process| process.identity));
        if rest.is_empty() || rest.len() == waiting.len() {
            // Some are left only if the table changed while it was read, and so shows a cycle.
            ordered.extend(rest.iter().map(|process| process.identity));
            return ordered;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(pid: i32, started: u64, parent: i32, group: i32) -> Process {
        Process {
            identity: Identity { pid: Pid::from_raw(pid).unwrap(), started },
            parent: Pid::from_raw(parent),
            group: Pid::from_raw(group),
            is_zombie: false,
        }
    }

    fn pids(members: &Members) -> Vec<i32> {
        members.live.iter().map(|member| member.pid.as_raw_pid()).collect()
    }

    #[test]
    fn descendants_come_after_their_parents_whatever_their_ids() {
        let mut members = Members::default();
        let table = [row(3, 9, 7, 3), row(5, 0, 1, 5), row(7, 9, 20, 7), row(20, 9, 5, 20)];
        members.update(&table, &[table[0].identity], Pid::from_raw(20));
        assert_eq!(pids(&members), [20, 7, 3]);
    }

    #[test]
    fn a_reused_id_brings_in_no_process_child_or_group() {
        let mut members = Members::default();
        members.update(&[row(20, 1, 5, 20), row(21, 1, 20, 21)], &[], Pid::from_raw(20));
        members.update(&[row(21, 2, 1, 21), row(22, 2, 21, 21), row(23, 2, 1, 20)], &[], None);
        assert!(members.live.is_empty());
    }

    #[test]
    fn a_group_outlives_its_maker_but_one_that_was_joined_is_not_the_trees() {
        let mut members = Members::default();
        let (host, joiner, stays) = (row(5, 0, 1, 5), row(22, 1, 20, 5), row(21, 1, 20, 20));
        members.update(&[host, row(20, 1, 5, 20), stays, joiner], &[], Pid::from_raw(20));
        members.update(&[host, stays, joiner, row(30, 2, 1, 20)], &[], None);
        assert_eq!(pids(&members), [21, 22, 30]);
    }
}
