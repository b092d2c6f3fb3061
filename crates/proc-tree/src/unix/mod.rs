mod child;
mod group;
mod host_stderr;
mod lookup;

use std::io;

pub(crate) use group::Group as Tree;
pub(crate) use host_stderr::HostStderr;

use crate::Containment;
use crate::command::{Launch, Streams};

pub(crate) async fn spawn(launch: &Launch, _: Option<Containment>) -> io::Result<(Tree, Streams)> {
    Tree::spawn(launch, &lookup::executable(launch)?)
}
